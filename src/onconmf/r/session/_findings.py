"""Tasks that analyse a stored result. R stores no findings, so each table, figure and report recomputes them."""

from typing import Any

import numpy as np
import pandas as pd

import onconmf

from ... import get, tl
from ..._messages import Note, Text, emit_notes, truncate_names
from ..._obs_columns import as_unique_list
from ..._store import (
    ProgramUsageResult,
    ProgramValueResult,
    ScoreResult,
    StoredResult,
    read_result,
    read_result_or_scores,
)
from ...io._atomic_write import resolve_output_path
from ...tl._associate import select_default_columns
from ...tl._event_times import detect_survival_columns, warn_of_incomplete_follow_up
from ._fields import insert_row_column
from ._formatter import R_FORMATTER
from ._options import Values, convert_options, partition_options


def compute_markers(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.markers`, with each gene's 1-based `row`."""
    tl.nmf_markers(data, key=key, **convert_options(tl.nmf_markers, options))
    table = get.markers(data, key=key)
    result = read_result(data, key)
    modality_results = result.modalities.values() or [result]
    gene_indices = np.concatenate([modality.get_marker_table()["position"] for modality in modality_results])
    insert_row_column(table, gene_indices)
    return table


def compute_enrichment(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.enrichment`."""
    tl.nmf_enrich(data, key=key, **convert_options(tl.nmf_enrich, options))
    return get.enrichment(data, key=key)


def compute_associations(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.associations`."""
    tl.nmf_associate(data, key=key, **convert_options(tl.nmf_associate, options))
    return get.associations(data, key=key)


def _detect_survival_options(data: Any) -> dict[str, Any]:
    """Return `time` and `event` for the detected overall-survival columns and emit a note, or return an empty dict."""
    survival_options = detect_survival_columns(data)
    if not survival_options:
        return {}
    column_names = filter(None, [*as_unique_list(survival_options["time"]), survival_options["event"]])
    template = "Survival is read from {names:names}. For another outcome, use {@time} and {@event}."
    emit_notes(Note("usual_survival", template, names=truncate_names(column_names)))
    return survival_options


def add_survival(data: Any, key: str, options: Values) -> None:
    """Run `tl.nmf_survival` on `data`. Without `time` and `event`, the overall-survival columns are detected."""
    if options.get("time") is None:
        detected_options = _detect_survival_options(data) if options.get("event") is None else {}
        if not detected_options:
            raise ValueError(
                Text("Name the columns of {#obs} that hold the outcome, with {@time} and {@event}.")
            )
        options = {**options, **detected_options}
    tl.nmf_survival(data, key=key, **options)


def compute_survival(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.survival` that the option `table` selects."""
    survival_options, table_options = partition_options(options, tl.nmf_survival, get.survival)
    add_survival(data, key, survival_options)
    return get.survival(data, key=key, **table_options)


def _is_tested_by_default(result: StoredResult, patient: Any) -> bool:
    """Return False if the result is the same in all rows, or if the rows are cells and `patient` is None."""
    if isinstance(result, ProgramValueResult):
        has_variation = result.k > 0 and not (isinstance(result, ProgramUsageResult) and result.is_average)
        return has_variation and (patient is not None or not result.has_cell_rows)
    return bool(result.adata.obs[result.keys.classes].nunique() > 1)


def _add_clinical_tests(result: StoredResult, survival_options: Values, association_options: Values) -> None:
    """Add the survival analysis and the association tests of a report to the data of `result`.

    By default, every annotation column is tested except those that describe survival, follow-up or the patient.
    """
    data = result.adata
    key = result.keys.record
    patient = survival_options.get("patient")
    is_tested_by_default = _is_tested_by_default(result, patient)
    if set(survival_options) - {"patient"}:
        add_survival(data, key, survival_options)
    elif is_tested_by_default and detect_survival_columns(data):
        with warn_of_incomplete_follow_up():
            add_survival(data, key, survival_options)
    columns = association_options.get("columns")
    if columns is None and is_tested_by_default:
        columns = [name for name in select_default_columns(data, key) if name != patient]
    if columns and (is_tested_by_default or isinstance(result, ProgramValueResult)):
        tl.nmf_associate(data, key=key, patient=patient, **{**association_options, "columns": columns})


def _renumber_chosen_programs(result: StoredResult) -> None:
    """Count the option `programs` of classes from 0, in place, since the report's code repeats the fit in Python.

    A projection of programs has the same names in both languages.
    """
    if any(
        stage.name == "program_genes" and not stage.parameters["is_projection"] for stage in result.stages
    ):
        params = result.record["params"]
        names = [str(int(name) - 1) if name.isdecimal() else name for name in params["programs"]]
        params["programs"] = np.array(names, object)


def write_report(data: Any, key: str, options: Values) -> None:
    """Write the HTML report, with the command line's default tests unless `options` specify others."""
    # Deferred because it imports Jinja and matplotlib, which the other tasks do not need.
    from ...report._page import write_page

    report_options, survival_options, association_options, enrichment_options = partition_options(
        options, onconmf.report.write, tl.nmf_survival, tl.nmf_associate, tl.nmf_enrich
    )
    path = resolve_output_path(report_options["path"], "report.html")
    result = read_result_or_scores(data, key, allow_empty=True)
    _renumber_chosen_programs(result)
    _add_clinical_tests(result, survival_options, association_options)
    if enrichment_options:
        if isinstance(result, ScoreResult):
            template = (
                "{option:option} is for classes and programs. To score gene sets, pass them to {#nmf_score}."
            )
            raise ValueError(Text(template, option=next(iter(enrichment_options))))
        tl.nmf_enrich(data, key=key, **enrichment_options)
    write_page(result, path, report_options.get("title"), add_missing_findings=True, formatter=R_FORMATTER)
