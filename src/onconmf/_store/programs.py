"""Writing gene programs, and their usage in new cells, into an AnnData."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._engine.matrix import Array
from .._messages import Note
from .._programs.activity import summarize_patient_activity
from .._programs.base import ProgramEstimator
from .._programs.config import ProgramConfig
from .._stages import StageRecord
from .keys import Keys
from .labels import name_new_programs
from .records import Record, create_record
from .results.programs import PROGRAMS_KIND, TOP_GENE_COUNT, build_top_gene_table
from .results.signatures import build_signature_table, select_signature_genes
from .schema import encode_model
from .schema.fields import encode_fields
from .schema.results import PROGRAM_FIELDS
from .slots import build_fit_assignments, build_gene_index_columns, compute_fit_id, replace_result


def write_usage(
    adata: AnnData,
    keys: Keys,
    record: dict[str, Any],
    usage: Array,
    background_usage: Array | None = None,
    **slots: dict[str, Any],
) -> None:
    """Replace the result under `keys` with the `usage` (n_obs, k) of programs, and further `slots` of the genes.

    The entries "id" and "class_names" of `record` default to a checksum of `usage`, and to "0", "1" and so on.
    With a `background_usage` (n_obs,), a row in which no program is active has no main program.
    """
    program_count = usage.shape[1]
    record = {
        "id": compute_fit_id(usage),
        "n_programs": program_count,
        "class_names": np.array(name_new_programs(range(program_count)), object),
        "shape": np.array(adata.shape),
    } | record
    eligible_usage = usage if background_usage is None else usage * (usage > record["active_above"])
    main_programs = np.column_stack([np.zeros(len(usage), usage.dtype), eligible_usage]).argmax(axis=1) - 1
    obs = {keys.classes: pd.Categorical.from_codes(main_programs, list(record["class_names"]))}
    # The usage is repeated in `obs`, since scanpy colours an embedding by its columns.
    obs |= {keys.get_program_column(index): column.copy() for index, column in enumerate(usage.T)}
    if background_usage is not None:
        obs[keys.background] = background_usage
    obsm = {keys.usage: usage, keys.fitted: build_fit_assignments(record["id"], main_programs)}
    replace_result(adata, keys, record, slots | {"obs": obs, "obsm": obsm})


def build_patient_entries(is_active: Array, patients: pd.Series, member: str) -> dict[str, Any]:
    """Return two entries of a record, from `is_active` (n_obs, k) and each row's patient.

    "n_patients" is the number of patients in whom each program is active, shape (k,). "patients" is a table of the
    fraction of each patient's rows in which each program is active. `member` is "cell" or "sample".
    """
    codes, names = pd.factorize(patients, sort=True)
    has_patient = codes >= 0
    # One bulk sample is evidence, where one cell may be a doublet.
    config = ProgramConfig() if member == "cell" else ProgramConfig(min_cells=1)
    fractions, is_active_in_patient = summarize_patient_activity(
        is_active[has_patient], codes[has_patient], len(names), config
    )
    table = pd.DataFrame(fractions, list(map(str, names))).rename(columns=str)
    return {"n_patients": is_active_in_patient.sum(axis=0), "patients": table}


def write_programs(
    adata: AnnData,
    keys: Keys,
    programs: ProgramEstimator,
    params: Record,
    notes: Iterable[Note],
    *,
    stages: Iterable[StageRecord] = (),
    config: Iterable[Any] = (),
    **extra_entries: Any,
) -> None:
    """Replace the result under `keys` with a fit of programs.

    `extra_entries` are `reason` and those of `build_patient_entries`. `stages` and `config` are as in `create_record`.
    """
    record = create_record(PROGRAMS_KIND, params, notes, stages, config)
    record |= encode_model(programs.model_)
    record |= extra_entries
    record |= encode_fields(programs, PROGRAM_FIELDS)
    top_rows = programs.rank_genes(TOP_GENE_COUNT)
    record["top_genes"] = build_top_gene_table(adata.var, top_rows)
    is_bulk = record.get("observations") == "samples"
    record["signatures"] = build_signature_table(
        adata.var, *select_signature_genes(top_rows, programs.gene_scores_, is_bulk)
    )
    record["active_above"] = programs.activity_thresholds
    var = build_gene_index_columns(keys, programs.model_.preprocessor.genes_, adata.n_vars)
    varm = {keys.loadings: programs.gene_scores_, keys.expression: programs.gene_expression_}
    write_usage(adata, keys, record, programs.usage_, programs.background_usage_, var=var, varm=varm)
