"""The analyses that follow a fit: gene set enrichment, survival, and tests of sample annotations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from .. import _store, tl
from .._messages import Note, Text, WarningNote, emit_notes, suppress_notes, truncate_names
from .._obs_columns import as_unique_list, collect_obs, get_obs_column
from .._store import read_result_or_scores
from .._store.records import create_record
from .._store.write import write_classes
from ..report._pathways import add_hallmark_enrichment
from ..report._program_outcome import has_poor_fit
from ..tl._associate import list_annotation_columns, select_default_columns
from ..tl._event_times import detect_survival_columns, warn_of_incomplete_follow_up
from ..tl._gene_sets import read_gene_sets
from ._option_parsing import NO_PATIENT_COLUMN

_KEYS = _store.Keys()


@contextmanager
def _warn_on_error(summary: str) -> Iterator[None]:
    """Turn a ValueError into a warning that starts with `summary`, so that the fit and the other analyses are kept."""
    try:
        yield
    except ValueError as error:
        emit_notes(
            WarningNote("failed_analysis", "{summary}. {reason}", summary=summary, reason=error.args[0])
        )


def add_fit_scores(result: _store.ProgramUsageResult, input_options: dict[str, Any]) -> None:
    """Score the programs of a bulk fit in its own samples. `input_options` are passed to `tl.nmf_score`."""
    if result.member == "sample" and not result.is_average:
        # The fit has emitted the same notes on the input.
        with _warn_on_error("The programs were not scored"), suppress_notes():
            tl.nmf_score(result.adata, result.adata, **input_options)


def _create_single_class_result(adata: AnnData) -> AnnData:
    """Return an AnnData with a copy of `adata.obs`, no genes, and a result that puts all samples in class 0."""
    placeholder = AnnData(obs=collect_obs(adata).copy())
    sample_mask = np.ones(adata.n_obs, bool)
    classes = np.zeros(adata.n_obs, int)
    usage = np.ones((1, adata.n_obs), int)
    write_classes(placeholder, _KEYS, create_record("single", {}, ()), sample_mask, classes, usage)
    return placeholder


@contextmanager
def _rename_covariates_in_errors() -> Iterator[None]:
    """Make errors of `tl.nmf_survival` name --survival-covariate. Its `covariates` would be shown as --covariate."""
    try:
        yield
    except ValueError as error:
        message = error.args[0]
        if not isinstance(message, Text):
            raise
        template = message.template.replace("{@covariates", "{@survival_covariates")
        raise ValueError(Text(template, **message.fields)) from error


@dataclass(frozen=True)
class DownstreamAnalyses:
    """The requested analyses. The fields are options of `_options.AnalysisOptions`, and are checked before the fit."""

    columns: Sequence[str] = ()
    """The sample annotations to test. If empty, all suitable ones are tested."""
    time: str | None = None
    event: str | None = None
    event_value: Sequence[str] | None = None
    drop_incomplete: bool = False
    survival_covariates: Sequence[str] = ()
    """The covariates of the Cox model."""
    gene_sets: str | Path | None = None
    """A GMT file. If None, the hallmark sets are scored where they apply."""
    patient: str | None = None
    """For the tests of programs and scores: the column of the patients, or `NO_PATIENT_COLUMN`."""

    def __post_init__(self) -> None:
        lacks_time = self.event is not None and self.time is None
        lacks_event = bool(self.event_value) and self.event is None
        if lacks_time or lacks_event:
            raise ValueError(Text("A survival analysis needs both {@time} and {@event}."))
        if self.gene_sets is not None:
            read_gene_sets(self.gene_sets)  # Raises for a missing or malformed file.

    def check_projection_options(self, reference: _store.Result) -> None:
        """Raise a ValueError for an option that does not apply to a projection on `reference`."""
        if not isinstance(reference, _store.ProgramUsageResult):
            if self.patient is not None:
                raise ValueError(Text("{@patient} is for gene programs, and the reference holds classes."))
        elif self.gene_sets is not None:
            template = (
                "{@gene_sets} is for classes, and the reference holds gene programs. Give it to {#nmf_programs}, or "
                "score the sets with {#nmf_score}."
            )
            raise ValueError(Text(template))

    @property
    def _is_survival_requested(self) -> bool:
        return bool(self.time or self.survival_covariates)

    def validate_columns(self, adata: AnnData) -> None:
        """Raise the errors that `adata.obs` would cause after the fit, by a dry run on a single class."""
        if self.patient not in (None, NO_PATIENT_COLUMN):
            get_obs_column(adata, self.patient)
        if not (self.columns or self._is_survival_requested):
            return
        if not list_annotation_columns(adata):
            template = "The samples have no annotations to test. Give a sample sheet with {@samples}."
            raise ValueError(Text(template))
        placeholder = _create_single_class_result(adata)
        if self._is_survival_requested:
            self._run_survival(placeholder, {})
        if self.columns:
            tl.nmf_associate(placeholder, self.columns)

    def run_all(self, adata: AnnData, key: str = "nmf") -> None:
        """Run each analysis that applies to the result under `key`, and store its findings in `adata`."""
        result = read_result_or_scores(adata, key, allow_empty=True)
        if not result.k:
            self._warn_of_skipped_tests("no_tests", "There is no meta-program")
            return
        if isinstance(result, _store.Result):
            self._run_enrichment(result)
        if isinstance(result, _store.ProgramValueResult):
            self._test_programs(result)
        else:
            self._test_classes(result)

    def _warn_of_skipped_tests(self, code: str, reason: str) -> None:
        """Warn that the clinical tests were not done for `reason`, if any were requested."""
        if self.columns or self._is_survival_requested:
            emit_notes(WarningNote(code, f"{reason}, so the clinical tests were not done."))

    def _test_classes(self, result: _store.Result) -> None:
        has_multiple_classes = result.adata.obs[result.keys.classes].nunique() > 1
        columns = self.columns
        if columns and not has_multiple_classes:
            template = "All samples are in one class, so there is no test of {names:names}."
            emit_notes(WarningNote("one_class", template, names=truncate_names(columns)))
            columns = ()
        self._run_clinical_tests(result.adata, {"key": result.keys.record}, columns, has_multiple_classes)

    def _test_programs(self, result: _store.ProgramValueResult) -> None:
        """Test the usage or the scores. Those of cells, and an unreliable usage, are tested only on request."""
        if isinstance(result, _store.ProgramUsageResult) and result.is_average:
            self._warn_of_skipped_tests("one_program", "A single program has a usage of 1 throughout")
            return
        patient = False if self.patient == NO_PATIENT_COLUMN else self.patient
        test_options = {"key": result.keys.record, "patient": patient}
        use_default_tests = not (result.has_cell_rows or has_poor_fit(result))
        self._run_clinical_tests(result.adata, test_options, self.columns, use_default_tests)

    def _run_clinical_tests(
        self, adata: AnnData, test_options: dict[str, Any], columns: Sequence[str], use_default_tests: bool
    ) -> None:
        """Run the requested tests. With `use_default_tests`, the outcome and `columns` are detected if not given."""
        if use_default_tests or self._is_survival_requested:
            with _warn_on_error("The survival analysis could not be done"), warn_of_incomplete_follow_up():
                self._run_survival(adata, test_options)
        if use_default_tests and not columns:
            columns = [
                name for name in select_default_columns(adata, test_options["key"]) if name != self.patient
            ]
        if columns:
            with _warn_on_error("The annotations could not be tested"):
                tl.nmf_associate(adata, columns, **test_options)

    def _run_enrichment(self, result: _store.Result) -> None:
        if self.gene_sets is None:
            add_hallmark_enrichment(result)
            return
        with _warn_on_error("The gene sets were not scored"):
            tl.nmf_enrich(result.adata, self.gene_sets, key=result.keys.record)

    def _resolve_survival_columns(self, adata: AnnData) -> dict[str, Any] | None:
        """Return the outcome arguments of `tl.nmf_survival`, given or detected, or None to skip the analysis."""
        if self.time is not None:
            return {"time": self.time, "event": self.event, "event_value": self.event_value}
        outcome = detect_survival_columns(adata)
        if outcome:
            column_names = filter(None, [*as_unique_list(outcome["time"]), outcome["event"]])
            template = "Survival is read from {names:names}. For another outcome, use {@time} and {@event}."
            emit_notes(Note("usual_survival", template, names=truncate_names(column_names)))
            return outcome
        if self.survival_covariates:
            template = "{@survival_covariates} needs a survival analysis. Name its columns with {@time} and {@event}."
            raise ValueError(Text(template))
        return None

    def _run_survival(self, adata: AnnData, test_options: dict[str, Any]) -> None:
        outcome = self._resolve_survival_columns(adata)
        if outcome is not None:
            with _rename_covariates_in_errors():
                tl.nmf_survival(
                    adata,
                    **outcome,
                    **test_options,
                    drop_incomplete=bool(self.drop_incomplete),
                    covariates=self.survival_covariates or None,
                )
