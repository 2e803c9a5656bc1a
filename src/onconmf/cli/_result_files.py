"""Writing a result as tables, a workbook, a model file, a report and an h5ad or h5mu file."""

import math
import warnings
from functools import partial, singledispatch
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import get, io
from .._messages import MessageFormatter, Note, emit_notes
from .._store import ClassResult, ProgramUsageResult, ProgramValueResult, Result, ScoreResult, read_scores
from .._store.containers import is_mudata, is_on_disk
from .._store.keys import SCORES_KEY
from .._store.read import has_scores
from ..io._annotations import ORIGINAL_NAME
from ..io._h5ad import write_h5ad
from ..io._model_file import build_model_anndata
from ..report._composition import compute_composition
from ..report._page import write_page
from ..report._patient_table import build_patient_table
from ..report._program_outcome import get_row_noun
from ._file_names import (
    CLASS_TABLE,
    FIGURE_DIRECTORY,
    GENE_SET_FILE,
    MODEL_FILE,
    MUDATA_RESULT_FILE,
    REPORT_FILE,
    RESULT_FILE,
    SPECTRA_FILES,
    WORKBOOK_FILE,
)
from ._output_directory import FileWriter, write_files
from ._workbook import write_workbook

_MAX_PROGRAM_SHEET_VALUES = 300_000
"""The size limit of a worksheet for programs and scores. The usage of a million cells would need gigabytes, and
every gene's scores would take longer to write than the fit."""
_PROGRAM_CHOICE_COLUMNS = ["program", "stability", "stable", "top_genes", "label", "compartment"]
"""The columns of the programs' table beside classes. They also hold for programs that another cohort gave."""


def _add_original_names(table: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a column of the names in the input file, if `read` had to number duplicates."""
    if ORIGINAL_NAME not in annotations:
        return table
    return table.assign(**{ORIGINAL_NAME: annotations[ORIGINAL_NAME].to_numpy()})


def _build_metagene_table(adata: Any) -> pd.DataFrame:
    metagenes = get.metagenes(adata)
    return metagenes if is_mudata(adata) else _add_original_names(metagenes, adata.var)


def _build_usage_table(result: ProgramUsageResult) -> pd.DataFrame:
    return _add_original_names(get.classes(result.adata, key=result.keys.record), result.adata.obs)


def _build_sample_table(values: pd.DataFrame, adata: AnnData, member: str) -> pd.DataFrame:
    """Return `values`, which has a row for each row of `adata`, with their names in a first column named `member`."""
    table = values.reset_index(drop=True)
    table.insert(0, member, adata.obs_names, allow_duplicates=True)
    return _add_original_names(table, adata.obs)


def _collect_outcome_tables(result: ProgramValueResult) -> dict[str, pd.DataFrame]:
    """Return the current tests of the programs or scores of `result`."""
    tables = {}
    if result.is_current("associations"):
        tables["associations"] = get.associations(result.adata, key=result.keys.record)
    if result.is_current("survival"):
        tables["hazard_ratios"] = get.survival(result.adata, key=result.keys.record)
    return tables


def _has_fit_scores(result: ProgramUsageResult) -> bool:
    """Return whether the stored scores are those of this fit, and did not come with the input file."""
    if result.is_projection or not has_scores(result.adata, SCORES_KEY):
        return False
    return bool(read_scores(result.adata, SCORES_KEY).record.get("programs_id") == result.record["id"])


@singledispatch
def _collect_tables(result: Result | ScoreResult) -> dict[str, pd.DataFrame]:
    """Return the tables of `result`, by the stem of their file names."""
    raise NotImplementedError(type(result))


@_collect_tables.register
def _collect_score_tables(result: ScoreResult) -> dict[str, pd.DataFrame]:
    scores = get.scores(result.adata, key=result.keys.record)
    tables = {
        "scores": _build_sample_table(scores, result.adata, get_row_noun(result)),
        "programs": result.program_table,
    }
    return tables | _collect_outcome_tables(result)


@_collect_tables.register
def _collect_program_tables(result: ProgramUsageResult) -> dict[str, pd.DataFrame]:
    adata = result.adata
    key = result.keys.record
    tables = {"programs": get.programs(adata, key=key)}
    if result.has_patient_programs:
        tables["patient_programs"] = get.patient_programs(adata, None, key=key)
    if not result.k:
        return tables
    tables["usage"] = _build_usage_table(result)
    if result.has_model:
        tables["top_genes"] = get.program_genes(adata, key=key)
        tables["gene_scores"] = get.program_genes(adata, None, key=key)
        if not result.is_recurrent:
            tables["ranks"] = get.ranks(adata, key=key)
    patient_table = build_patient_table(result) if result.member == "cell" else None
    if patient_table is not None:
        tables["patients"] = patient_table
    if result.is_current("enrichment"):
        tables["enrichment"] = get.enrichment(adata, key=key)
    column_names = {"sample": result.member, "cluster": result.group}
    tables = {name: table.rename(columns=column_names) for name, table in tables.items()}
    if _has_fit_scores(result):
        tables["scores"] = _build_sample_table(get.scores(adata), adata, result.member)
    composition = compute_composition(result)
    if composition is not None:
        tables["compartments"] = _build_sample_table(composition, adata, result.member)
    return tables | _collect_outcome_tables(result)


@_collect_tables.register
def _collect_class_tables(result: ClassResult) -> dict[str, pd.DataFrame]:
    adata = result.adata
    tables = {CLASS_TABLE: _add_original_names(get.classes(adata), adata.obs[~result.is_alias])}
    if "validation" in result.record:
        tables["validation"] = get.validation(adata)
        tables["marker_agreement"] = get.validation(adata, table="markers")
    if "programs" in result.params:
        tables["programs"] = get.programs(adata, key=result.params["programs_key"])[_PROGRAM_CHOICE_COLUMNS]
    if result.modalities:
        tables["data_types"] = get.data_types(adata)
    if not result.is_projection:
        tables["metagenes"] = _build_metagene_table(adata)
    if result.is_current("markers"):
        tables["markers"] = get.markers(adata)
    if result.is_current("enrichment"):
        tables["enrichment"] = get.enrichment(adata)
    if result.keys.rank in adata.uns:
        tables["ranks"] = get.ranks(adata)
    if result.is_current("associations"):
        tables["associations"] = get.associations(adata)
    if result.is_current("survival"):
        tables["survival_by_class"] = get.survival(adata)
        tables["hazard_ratios"] = get.survival(adata, table="cox")
    return tables


def _drop_backed_matrices(adata: Any) -> Any:
    """Return `adata` without X and layers if they are on disk: what is too large to load is not copied either."""
    parts = adata.mod.values() if is_mudata(adata) else [adata]
    if not any(map(is_on_disk, parts)):
        return adata
    slots: dict[str, Any] = {
        name: dict(getattr(adata, name)) for name in ("obsm", "varm", "obsp", "varp", "uns")
    }
    if not is_mudata(adata):
        return AnnData(obs=adata.obs, var=adata.var, **slots)
    modalities = {name: _drop_backed_matrices(part) for name, part in adata.mod.items()}
    # MuData warns if the data types have feature names in common, which is harmless here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return type(adata)(
            modalities,
            obs=adata.obs,
            var=adata.var,
            obsmap=dict(adata.obsmap),
            varmap=dict(adata.varmap),
            **slots,
        )


def _build_model_file(result: Result | ScoreResult) -> AnnData | None:
    """Return the content of the model file, or None if `result` has no model to save."""
    if isinstance(result, ScoreResult) or result.is_projection or not result.k:
        return None
    try:
        return build_model_anndata(result)
    except ValueError as error:
        emit_notes(Note("no_model", "There is no {file}. {reason}", file=MODEL_FILE, reason=error.args[0]))
        return None


def _write_tsv(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, sep="\t", index=False, lineterminator="\n")


def _collect_program_writers(result: Result | ScoreResult) -> dict[str, FileWriter]:
    """Return the writers of the files that take the programs of a fit to other tools."""
    if (
        not isinstance(result, ProgramUsageResult)
        or result.is_projection
        or result.is_average
        or not result.k
    ):
        return {}
    key = result.keys.record
    writers: dict[str, FileWriter] = {GENE_SET_FILE: partial(io.write_gene_sets, result.adata, key=key)}
    # The spectra of starCAT are unlogged, which centred values cannot be.
    for kind in SPECTRA_FILES if result.model.preprocessor.scale_.is_multiplicative else ["score"]:
        writers[SPECTRA_FILES[kind]] = partial(io.write_spectra, result.adata, kind=kind, key=key)
    return writers


def write_result_files(
    result: Result | ScoreResult, staging_directory: Path, formatter: MessageFormatter
) -> list[str]:
    """Write all output files of `result` into `staging_directory`, and return the names of those that failed."""
    tables = _collect_tables(result)
    writers: dict[str, FileWriter] = {
        f"{name}.tsv": partial(_write_tsv, table) for name, table in tables.items()
    }
    writers |= _collect_program_writers(result)
    model = _build_model_file(result)
    if model is not None:
        writers[MODEL_FILE] = partial(write_h5ad, model)
    writers[REPORT_FILE] = partial(
        write_page, result, figure_directory=staging_directory / FIGURE_DIRECTORY, formatter=formatter
    )
    max_sheet_values = _MAX_PROGRAM_SHEET_VALUES if isinstance(result, ProgramValueResult) else math.inf
    writers[WORKBOOK_FILE] = partial(write_workbook, tables, max_sheet_values=max_sheet_values)
    result_file = MUDATA_RESULT_FILE if is_mudata(result.adata) else RESULT_FILE
    writers[result_file] = partial(write_h5ad, _drop_backed_matrices(result.adata))
    return write_files(writers, staging_directory)
