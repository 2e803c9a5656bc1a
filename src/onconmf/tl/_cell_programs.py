"""The branch of `nmf_programs` for single cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._engine.matrix import Array
from .._engine.matrix.row_subset import RowSubsetSource
from .._input import read_dataset
from .._messages import Note, Text, WarningNote, emit_notes, truncate_names
from .._preprocessing.data import PreprocessedData
from .._programs.config import ProgramConfig
from .._programs.counts import CountMoments, compute_count_moments
from .._programs.empty_droplets import find_min_genes
from .._programs.estimator import ConsensusNMF, check_counts
from .._stages import StageRecord
from ._design import read_fit_design
from ._excluded_genes import restrict_program_genes
from ._fitting import (
    FitRequest,
    preprocess_dataset,
)
from ._program_audit import audit_program_model
from ._program_fit import ProgramFit, ProgramOptions

_CLUSTERING_NOTE_CODES = ("set_aside", "missing", "batches", "batch_of_one")
"""The preprocessor's notes that do not apply here: they refer to classes, or to a fit that masks missing values."""
_FILL_NOTE = Note("filled", "A missing value was taken as its gene's mean.")


def _preprocess_counts(request: FitRequest, max_rank: int, rows: Array | None = None) -> PreprocessedData:
    """Return the preprocessed counts of the request's `rows`, or of all.

    Raise a ValueError if the values are centred.
    """
    dataset = read_dataset(request.adata, request.layer, None, request.n_threads, request.client)
    annotations = request.adata if rows is None else request.adata[rows]
    design, design_notes = read_fit_design(annotations, request.batch, request.covariates)
    if rows is not None:
        source = RowSubsetSource(dataset.source, rows)
        dataset = replace(dataset, source=source, sample_names=annotations.obs_names)
    data = preprocess_dataset(request, dataset, design, design_notes, max_rank)
    check_counts(data)
    return data


def _preprocess_cells(
    request: FitRequest, max_rank: int, min_genes: int | None, config: ProgramConfig, seed: int
) -> tuple[PreprocessedData, CountMoments, Array]:
    """Return the preprocessed cells, their moments, and their row indices. Empty droplets are excluded."""
    data = _preprocess_counts(request, max_rank)
    moments = compute_count_moments(data)
    n_detected = moments.n_detected_genes
    is_given = min_genes is not None
    if min_genes is None:
        min_genes = find_min_genes(data, n_detected, config.droplets, seed)
    rows = np.flatnonzero(n_detected >= min_genes)
    n_excluded = len(n_detected) - len(rows)
    if not n_excluded:
        return data, moments, rows
    if len(rows) < config.min_cells:
        template = "{@min_genes=} leaves {n:,} cells. The deepest has {max_genes:,.0f} detected genes."
        raise ValueError(Text(template, min_genes=min_genes, n=len(rows), max_genes=n_detected.max()))

    # The scale and the batch effects are estimated again, since the empty droplets dominated them.
    del data
    data = _preprocess_counts(request, max_rank, rows)
    fields = {"n_excluded": n_excluded, "n_cells": len(rows), "min_genes": min_genes}
    if is_given:
        template = "{n_excluded:,} barcodes with fewer than {min_genes:,} detected genes were left out."
        note = Note("empty_droplets", template, **fields)
    else:
        template = (
            "The matrix looks like an unfiltered droplet matrix. {n_excluded:,} barcodes with fewer than {min_genes:,} "
            "detected genes were left out as empty, and {n_cells:,} cells remain. Set {@min_genes} to change that."
        )
        note = WarningNote("empty_droplets", template, **fields)
    record = StageRecord("empty_droplets", fields | {"is_given": is_given})
    data = replace(data, notes=(note, *data.notes), stages=(record, *data.stages))
    return data, compute_count_moments(data), rows


def _report_unmeasured_genes(gene_names: pd.Index) -> list[Note]:
    """Return a note on the genes that were not fitted because some cells lack them, if there are any."""
    if gene_names.empty:
        return []
    template = (
        "{n:,} genes are zero or missing throughout a group of cells, as after joining studies with different genes. "
        "They were not fitted, and were scored in the other cells: {names:names}."
    )
    return [Note("unmeasured_genes", template, n=len(gene_names), names=truncate_names(gene_names))]


def _make_input_notes(data: PreprocessedData, batch_columns: list[str], fill_note: Note) -> list[Note]:
    """Return the preprocessing notes of `data`, with those that refer to classes dropped or reworded for cells."""
    notes = [note for note in data.notes if note.code not in _CLUSTERING_NOTE_CODES]
    if data.view.has_missing:
        notes.append(fill_note)
    if any(note.code == "batches" for note in data.notes):
        template = "The effects of the batches ({columns:names}) were removed, but not their mix of cells."
        notes.append(Note("batches", template, columns=truncate_names(batch_columns)))
    return notes


def read_cells(
    request: FitRequest, options: ProgramOptions, config: ProgramConfig, fill_note: Note = _FILL_NOTE
) -> tuple[PreprocessedData, CountMoments, Array, list[Note]]:
    """Return the result of `_preprocess_cells` and the notes on the input, which are emitted.

    `fill_note` is among them if any value is missing.
    """
    max_rank = options.n_programs or 1
    data, moments, rows = _preprocess_cells(request, max_rank, options.min_genes, config, request.options.rng)
    input_notes = _make_input_notes(data, request.batch, fill_note)
    emit_notes(*input_notes)
    return data, moments, rows, input_notes


def fit_cell_programs(request: FitRequest, options: ProgramOptions, patients: pd.Series | None) -> ProgramFit:
    """Return the programs of the request's cells, and emit the notes on the input. `patients` has each cell's."""
    adata = request.adata
    config = ProgramConfig()
    seed = request.options.rng
    n_runs = options.n_runs or ConsensusNMF.n_runs
    estimator = ConsensusNMF(
        options.n_programs, n_runs, options.n_top_genes, seed, request.n_threads, request.client, config
    )
    candidate_genes, exclusion_notes = restrict_program_genes(
        adata.var, options.candidate_genes, request.keep_sex_genes
    )
    data, moments, rows, input_notes = read_cells(request, options, config)
    estimator.fit(data, candidate_genes, moments)
    patients = None if patients is None else patients.iloc[rows]
    estimator.model_ = audit_program_model(estimator, data, patients)
    notes = [*exclusion_notes, *_report_unmeasured_genes(adata.var_names[estimator.unmeasured_genes_])]
    return ProgramFit(estimator, rows, n_runs, [data.preprocessor.config, config], input_notes, notes)
