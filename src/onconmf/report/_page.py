"""Rendering of a result as one HTML page with Jinja."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import cache, singledispatch
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import tl
from .._messages import PYTHON_FORMATTER, MessageFormatter, Text
from .._store import ClassResult, ProgramUsageResult, Result, ScoreResult
from ..io._atomic_write import replace_atomically
from ..pl._hazards import read_survival_notes
from . import _classes, _clinical, _cohorts, _figures, _methods, _pathways
from ._citations import list_references
from ._formatting import format_count, format_number, format_probability, format_survival_time
from ._headline import build_class_headline, describe_confounders, find_rejected_samples
from ._program_headline import get_program_noun
from ._programs import build_program_context
from ._provenance import Provenance
from ._rank_survey import build_survey_context
from ._reproduction import format_python_call, format_versions
from ._scores import build_score_context

_FINDING_LABELS = {
    "associations": "tests of annotations",
    "survival": "survival curves",
    "enrichment": "gene sets",
}


@cache
def _get_environment() -> Environment:
    """Return the Jinja environment. It is cached, so that each template is compiled once in a process."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "format_number": format_number,
        "format_probability": format_probability,
        "format_survival_time": format_survival_time,
    }
    return environment


def _is_recurrent(result: Result | ScoreResult) -> bool:
    return isinstance(result, ProgramUsageResult) and result.is_recurrent


def _describe_data_processing(result: Result | ScoreResult, provenance: Provenance) -> list[str]:
    """Return the distinct sentences on how the data were read, preprocessed and fitted."""
    samples, genes = _methods.format_data_shape(result)
    sentences = provenance.reading.splitlines() or [f"The data have {samples} and {genes}."]
    sentences += _methods.describe_upstream_steps(result, provenance)
    sentences += result.record["notes"].splitlines()
    if isinstance(result, Result) and result.has_model and result.k:
        # Each patient's programs are fitted on its own genes. The model's genes give only the usage.
        subject = "usage rests" if _is_recurrent(result) else f"{result.factors_noun} rest"
        sentences.append(f"The {subject} on {len(result.model.gene_names):,} of the {genes}.")
    return list(dict.fromkeys(sentences))


def _list_warnings(result: Result | ScoreResult, provenance: Provenance) -> list[str]:
    """Return the warnings of the fit and of the survival analysis, and one for each stale finding."""
    if provenance.command:
        # These include the warnings of the fit, with options spelled as flags.
        warnings = provenance.warnings.splitlines()
    else:
        notes = list(result.notes)
        if result.is_current("survival"):
            notes += read_survival_notes(result)
        warnings = [note for note in notes if note.is_warning]
    for finding, label in _FINDING_LABELS.items():
        is_stored = getattr(result.keys, finding) in result.adata.uns
        if is_stored and not result.is_current(finding):
            warnings.append(f"The stored {label} were made from other samples than these, and are left out.")
    if _is_recurrent(result):
        # The headline already states that no meta-program was found.
        return [warning for warning in warnings if warning != result.record.get("reason")]
    if isinstance(result, ScoreResult) or result.survey is None:
        return warnings
    # The section on the choice of k already states the survey's reason.
    return [warning for warning in warnings if warning != result.survey.record["reason"]]


@singledispatch
def _build_body_context(result: Result | ScoreResult) -> dict[str, Any]:
    """Return the variables that depend on the type of `result`, including "body_template"."""
    raise NotImplementedError(type(result))


_build_body_context.register(ProgramUsageResult, build_program_context)
_build_body_context.register(ScoreResult, build_score_context)


def _choose_core_label(result: ClassResult) -> str:
    """Return the report's word for core samples: "firm" only in projected or clear, unconfounded classes."""
    if result.is_projection:
        return "firm"
    if result.record.get("evidence") == "clear" and not describe_confounders(result):
        return "firm"
    return "stable"


@_build_body_context.register
def _build_class_context(result: ClassResult) -> dict[str, Any]:
    return {
        "subject": "Molecular subtypes",
        "body_template": "classes/body.html",
        "headline": build_class_headline(result),
        "classes": _classes.summarize_classes(result),
        "core_criterion": _classes.describe_core_criterion(result),
        "core_label": _choose_core_label(result),
        "unassigned_samples": result.adata.obs_names[(result.classes < 0) & ~result.is_alias].tolist(),
        "has_rejected_samples": find_rejected_samples(result).any(),
        "max_sample_names": _classes.MAX_SAMPLE_NAMES,
        "validation_rows": _cohorts.build_validation_rows(result),
        "batches": _cohorts.build_batch_context(result),
        "data_type_rows": _cohorts.build_data_type_rows(result),
        "survey": build_survey_context(result),
        "associations": _clinical.build_association_context(result),
        "survival": _clinical.build_survival_context(result),
    }


def _build_group_context(result: Result | ScoreResult) -> dict[str, Any]:
    """Return the noun, the colours and the pathways of the classes or programs. Scores have only the noun."""
    if isinstance(result, ScoreResult):
        return {"group_noun": "program", "colors": {}}
    return {
        "group_noun": get_program_noun(result) if isinstance(result, ProgramUsageResult) else result.group,
        "colors": _figures.get_hex_colors(result),
        "pathways": _pathways.build_pathway_context(result),
    }


def _render_page(
    result: Result | ScoreResult,
    title: str | None,
    figure_directory: Path | None,
    formatter: MessageFormatter,
) -> str:
    provenance = Provenance.from_result(result)
    methods_paragraph = _methods.build_methods_paragraph(result, provenance)
    template = _get_environment().get_template("page.html")
    return template.render(
        _build_body_context(result) | _build_group_context(result),
        title=title or provenance.source,
        format_message=formatter,
        today=date.today().isoformat(),
        result=result,
        result_kind=result.record["kind"],
        provenance=provenance,
        warnings=list(map(formatter, _list_warnings(result, provenance))),
        significance_level=_clinical.SIGNIFICANCE_LEVEL,
        figures=_figures.draw_all_figures(result, figure_directory),
        processing_steps=_describe_data_processing(result, provenance),
        methods_paragraph=methods_paragraph,
        references=list_references(methods_paragraph),
        versions=format_versions(result),
        reproduction_code=provenance.command or format_python_call(result),
    )


def _add_missing_findings(result: Result) -> None:
    """Compute the markers and the hallmark enrichment, where they are absent or stale."""
    needs_markers = result.supports_class_tests and not result.is_current("markers")
    if needs_markers and _figures.has_expression_values(result):
        tl.nmf_markers(result.adata, key=result.keys.record)
    if not result.is_current("enrichment"):
        _pathways.add_hallmark_enrichment(result)


@contextmanager
def _restore_uns_on_exit(result: Result) -> Iterator[None]:
    """Undo additions and replacements of top-level `uns` entries, in `result` and in its modalities."""
    uns_mappings = [part.adata.uns for part in (result, *result.modalities.values())]
    snapshots = [dict(uns) for uns in uns_mappings]
    try:
        yield
    finally:
        for uns, snapshot in zip(uns_mappings, snapshots, strict=True):
            for added_key in set(uns) - set(snapshot):
                del uns[added_key]
            uns.update({key: value for key, value in snapshot.items() if uns[key] is not value})


def write_page(
    result: Result | ScoreResult,
    path: Path,
    title: str | None = None,
    *,
    add_missing_findings: bool = False,
    figure_directory: Path | None = None,
    formatter: MessageFormatter = PYTHON_FORMATTER,
) -> None:
    """Write the report of `result` to `path` atomically, and its figures as PDF files to `figure_directory` if given.

    The markers and the enrichment that `add_missing_findings` computes are removed from the AnnData afterwards.
    `formatter` spells the options and calls in the headline and the warnings.
    """
    if isinstance(result, Result) and result.is_model_file:
        template = (
            "A model file has no samples, so it has no report. Write the report of the fitted object, or of a cohort "
            "that {#nmf_project} has classified with this model."
        )
        raise ValueError(Text(template))
    with ExitStack() as cleanup:
        if isinstance(result, Result):
            cleanup.enter_context(_restore_uns_on_exit(result))
            if add_missing_findings:
                _add_missing_findings(result)
        with replace_atomically(path) as temporary_path:
            html = _render_page(result, title, figure_directory, formatter)
            temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")
