"""The branch of `nmf_project` that computes the usage of a reference's gene programs in new cells or samples."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._classify.config import ProjectionConfig
from .._engine.matrix import Array
from .._engine.workers import limit_blas_threads
from .._messages import Note, WarningNote, emit_notes, truncate_names
from .._obs_columns import read_batch_labels
from .._preprocessing.batches.design import Design
from .._preprocessing.dataset import Dataset
from .._programs.bulk.usage import describe_usage_meaning
from .._programs.config import ProgramProjectionConfig
from .._programs.meta.config import MetaProgramConfig
from .._programs.observations import ObservationConfig, detect_observations
from .._programs.projection import QueryUsage, project_usage
from .._programs.usage import compute_retained_precision
from .._store import Keys, ProgramUsageResult
from .._store.programs import build_patient_entries, write_usage
from .._store.records import create_record
from .._store.results.programs import PROGRAMS_KIND
from .._store.slots import compute_projection_id
from ._fitting import encode_column_options
from ._query import (
    check_overlap,
    make_query_notes,
    match_model_genes,
    read_query_design,
    select_present_columns,
)

_CONFIG = ProgramProjectionConfig()


def _describe_insufficient_overlap(precision: Array, n_shared_genes: int, min_genes: int) -> str | None:
    """Return why the genes that the query shares with the model do not suffice, or None if they do."""
    if n_shared_genes < min_genes:
        return f"At least {min_genes} are needed."
    if np.median(precision) < _CONFIG.min_median_precision:
        return "They do not tell the programs apart."
    return None


def _make_batch_notes(reference: ProgramUsageResult, design: Design) -> list[Note]:
    """Return notes on the batches of `design` that were corrected as in `reference`, and on those left uncorrected.

    A new batch's effect is not estimated, since it is confounded with the batch's composition.
    """
    correction = reference.model.correction
    query_batches = [label for label in design.labels if label]
    known_batches = set() if correction is None else set(query_batches) & set(correction.labels)
    new_batches = [label for label in query_batches if label not in known_batches]
    notes = []
    if known_batches:
        template = (
            "These batches are the reference's, and were corrected as in its fit: {names:names}. If they only share "
            "their names, pass {@batch=[]}."
        )
        notes.append(Note("known_batches", template, names=truncate_names(sorted(known_batches))))
    lacks_batch_labels = not query_batches and bool(reference.params.get("batch"))
    if new_batches or lacks_batch_labels:
        subject = "{names:names}" if new_batches else "the query"
        template = (
            f"The model knows no batch effect for {subject}, so those {reference.member}s were taken as they are. "
            "Their usage may keep some of that effect."
        )
        notes.append(Note("new_batches", template, names=truncate_names(new_batches)))
    return notes


def _select_patient_columns(
    query: AnnData, reference: ProgramUsageResult, batch_columns: list[str]
) -> list[str]:
    """Return the reference's patient columns if `query` has them, or for cells the batch columns.

    Meta-programs have no batch effects, so for them a given batch takes precedence.
    """
    columns = select_present_columns(query, reference.params.get("patient") or [])
    if reference.is_recurrent:
        return batch_columns or columns
    return columns or (batch_columns if reference.member == "cell" else [])


def _make_baseline_notes(patients: pd.Series | None) -> list[Note]:
    """Return a note on any cells whose usage of meta-programs is not relative to their own patient."""
    if patients is None:
        template = (
            "The usage of meta-programs is relative to each patient, and all cells were taken as one patient's. If "
            "they are of several, name their column with {@batch}."
        )
        return [WarningNote("one_baseline", template)]
    cell_counts = patients.value_counts()
    min_cells = MetaProgramConfig.min_patient_cells
    n_cells = len(patients) - int(cell_counts[cell_counts >= min_cells].sum())
    template = (
        "{n:,} cells have no patient, or one with fewer than {min_cells} cells. Their usage is relative to the "
        "reference's patients, and may keep some of their own copy-number effects."
    )
    return [Note("reference_baseline", template, n=n_cells, min_cells=min_cells)] if n_cells else []


def _make_usage_warnings(
    reference: ProgramUsageResult, precision: Array, has_usage: Array, query: AnnData
) -> list[Note]:
    """Return warnings on programs with low `precision` or low stability, and on rows outside `has_usage`."""
    program_names = np.array(reference.names, object)
    candidate_warnings = [
        (
            "lacking_genes",
            "The query lacks most of the genes that tell these programs from the others, so their usage is rough",
            program_names[precision < _CONFIG.warning_precision],
        ),
        (
            "unstable_programs",
            "These programs were not stable in the reference",
            program_names[~reference.is_stable],
        ),
        (
            "no_usage",
            f"{reference.member.capitalize()}s without a count in the reference's genes, or with too many missing "
            "values, have no usage",
            query.obs_names[~has_usage],
        ),
    ]
    return [
        WarningNote(code, text + ": {names:names}.", names=truncate_names(names))
        for code, text, names in candidate_warnings
        if len(names)
    ]


def _make_fit_warnings(projection: QueryUsage, member: str) -> list[Note]:
    """Return a warning if the programs fit the query much worse than they fit the reference's rows, the `member`s."""
    if not projection.fit.is_poor(int(projection.has_usage.sum()), _CONFIG):
        return []
    template = (
        "The programs fit the query badly: they leave {unexplained:.0%} of its expression unexplained, against "
        "{reference_unexplained:.0%} in the reference's {member}s. It may be of another tissue or technology, as bulk "
        "tumours are to single cells. Its usage is then unreliable, and often exactly 0. For a graded score of each "
        "program in any cohort, use {#nmf_score}."
    )
    return [WarningNote("poor_fit", template, member=member, **asdict(projection.fit))]


def project_programs(
    query: AnnData,
    dataset: Dataset,
    reference: ProgramUsageResult,
    keys: Keys,
    batch: Any,
    params: dict[str, Any],
    copy: bool,
) -> AnnData | None:
    """Compute and store the usage of the rows of `query`, whose values are `dataset`.

    `params` are the other options of `nmf_project`. Return the copy of `query` if `copy` is set, and otherwise None.
    """
    columns = match_model_genes(reference, query)
    is_shared = columns >= 0
    precision = compute_retained_precision(reference.model, is_shared)[: reference.k]
    # With 2k genes, least squares has as many residual degrees of freedom as coefficients.
    min_genes = min(max(ProjectionConfig().min_observed_genes, 2 * reference.k), len(columns))
    describe_problem = partial(_describe_insufficient_overlap, precision, int(is_shared.sum()), min_genes)
    overlap = check_overlap(reference, is_shared, query, params["min_overlap"], describe_problem)
    batch_columns, design, design_notes = read_query_design(reference, query, batch)

    patient_columns = _select_patient_columns(query, reference, batch_columns)
    patients = read_batch_labels(query, patient_columns) if patient_columns else None

    with limit_blas_threads():
        projection = project_usage(
            reference.model.select_genes(is_shared),
            dataset,
            columns[is_shared],
            design,
            patients=None if patients is None else pd.factorize(patients)[0],
            member=reference.member,
            scale=params["scale"],
            replay_steps=params["replay"],
            min_observed_genes=max(params["min_overlap"] * overlap["n_used"], min_genes),
        )
    batch_notes = (
        _make_baseline_notes(patients) if reference.is_recurrent else _make_batch_notes(reference, design)
    )
    notes = make_query_notes(query, keys, overlap, *design_notes, *projection.notes, *batch_notes)
    if reference.member == "sample":
        notes += describe_usage_meaning(reference.model.preprocessor.scale_)
    notes += _make_usage_warnings(reference, precision, projection.has_usage, query)
    notes += _make_fit_warnings(projection, reference.member)
    emit_notes(*notes)

    params = params | encode_column_options(batch=batch_columns, patient=patient_columns)
    params["scale"] = projection.scale.name
    record = create_record(PROGRAMS_KIND, params, notes, config=[_CONFIG])
    record |= reference.inherited_entries
    record["query_observations"] = detect_observations(dataset, ObservationConfig())
    record["overlap"] = overlap | asdict(projection.fit)
    record["id"] = compute_projection_id(reference.record["id"])
    if patients is not None:
        is_active = projection.usage > record["active_above"]
        record |= build_patient_entries(is_active, patients, reference.member)
    target = query.copy() if copy else query
    write_usage(target, keys, record, projection.usage, projection.background_usage)
    return target if copy else None
