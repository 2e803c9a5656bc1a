"""`nmf_project`: the classes of new samples, or the program usage of new rows, from a stored result."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import as_thread_count, check_choice, check_optional_bool
from .._classify.config import ProjectionConfig
from .._classify.overlap import describe_lost_classes
from .._classify.projection import project_query
from .._classify.query import Query
from .._engine.matrix import Array
from .._input import check_writable, read_dataset
from .._messages import Note, Text, emit_notes
from .._preprocessing.dataset import Dataset
from .._preprocessing.scale import SCALES
from .._store import Keys, ProgramUsageResult, Result, read_any_result
from .._store.containers import check_anndata
from .._store.records import create_record
from .._store.slots import compute_projection_id
from .._store.write import build_design_slot, write_classes
from ..io._model_file import read_model
from ._fitting import encode_column_options
from ._project_programs import project_programs
from ._query import check_overlap, count_matched_genes, make_query_notes, match_model_genes, read_query_design
from ._validation import build_validation_entries


def _select_modality(result: Result, query: AnnData) -> tuple[Result, Array, list[Note]]:
    """Return the result to project on, the column of `query` for each of its genes (or -1), and notes.

    For a MuData, that is the result of the modality that shares the most genes with `query`, and a note names it.
    """
    if not result.modalities:
        return result, match_model_genes(result, query), []
    columns_by_modality = {
        name: match_model_genes(modality, query) for name, modality in result.modalities.items()
    }
    best_name = max(columns_by_modality, key=lambda name: count_matched_genes(columns_by_modality[name]))
    note = Note("data_type", "The reference's data type {name!r} is used.", name=best_name)
    return result.modalities[best_name], columns_by_modality[best_name], [note]


def _choose_min_observed_genes(
    k: int, overlap: dict[str, Any], min_overlap: float, config: ProjectionConfig
) -> float:
    """Return the number of non-missing genes that a sample needs to be classified into `k` classes."""
    # The usage needs more values than components. In a small panel, half of the shared genes suffice.
    count_for_usage = min(max(config.min_observed_genes, 2 * k), overlap["n_found"] / 2)
    count_for_overlap = min_overlap * overlap["n_used"]
    return max(count_for_usage, count_for_overlap)


def _project_classes(
    query: AnnData,
    dataset: Dataset,
    result: Result,
    keys: Keys,
    batch: Any,
    params: dict[str, Any],
    copy: bool,
) -> AnnData | None:
    """Classify the samples of `query`, whose values are `dataset`, and store the result.

    `params` are the other options of `nmf_project`. Return the copy of `query` if `copy` is set, and otherwise None.
    """
    config = ProjectionConfig()
    result, columns, modality_notes = _select_modality(result, query)
    is_shared = result.model.required_genes & (columns >= 0)
    describe_problem = partial(describe_lost_classes, result.model, is_shared, result.names, config)
    overlap = check_overlap(result, is_shared, query, params["min_overlap"], describe_problem)
    batch_columns, design, design_notes = read_query_design(result, query, batch)

    min_genes = _choose_min_observed_genes(result.k, overlap, params["min_overlap"], config)
    model = result.model.select_genes(is_shared)
    columns = columns[is_shared]
    samples = Query(dataset, columns, design, params["scale"], params["replay"], params["align"], min_genes)
    projection = project_query(model, samples, config)

    validation_entries, validation_notes = build_validation_entries(
        projection, model, query.var.iloc[columns], result.names
    )
    notes = make_query_notes(query, keys, overlap, *modality_notes, *design_notes, *projection.notes)
    notes += validation_notes
    emit_notes(*notes)

    params = {"n_components": result.k} | params | {"scale": projection.scale.name}
    params |= encode_column_options(batch=batch_columns)
    configs = (model.get_classifier().config, config)
    record = create_record("projection", params, notes, projection.stages, configs)
    record |= validation_entries
    record["overlap"] = overlap
    record["n_aligned"] = projection.n_aligned
    record["id"] = compute_projection_id(result.record["id"])

    obs = {keys.confidence: projection.confidence, keys.nearest: projection.nearest}
    if projection.relative_distance is not None:
        obs[keys.distance] = projection.relative_distance
    obsm = build_design_slot(keys, design) if len(design.labels) > 1 else {}
    classes = np.where(projection.is_member, projection.nearest, -1)
    target = query.copy() if copy else query
    write_classes(
        target, keys, record, projection.samples, classes, projection.usage, result.names, obs=obs, obsm=obsm
    )
    return target if copy else None


def nmf_project(
    query: AnnData,
    reference: AnnData | str | os.PathLike[str],
    *,
    key: str = "nmf",
    key_added: str | None = None,
    layer: str | None = None,
    scale: str = "auto",
    batch: str | Iterable[str] | None = None,
    align: bool | None = None,
    min_overlap: float = 0.0,
    replay: bool = True,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Assign new samples to the classes of a reference, and test whether each class is present among them.

    On the reference's own scale, each sample is classified on its own. A cohort from another platform is first
    aligned to the reference. A sample that fits no class gets none, and so does a class that the reference lacks.

    From a reference with gene programs, each cell or sample gets its usage of them instead, in the fields that
    `nmf_programs` sets. Batches that the reference has are corrected as in the fit, and others are taken as they are.
    A warning says if the programs fit the query badly, as those of cells fit bulk tumours. Use `nmf_score` then.

    Parameters
    ----------
    query
        The new samples, as counts, TPM, intensities, their logarithms or z-scores. Genes are matched by name or
        identifier, and may be missing, extra or in another order.
    reference
        An AnnData with a result of `nmf_cluster`, `nmf` or `nmf_programs`, or the path of a file from `write_model`.
        Its matrix is not used. For a MuData, the data type that has the query's genes is used.
    key
        The `key_added` of that result. Where there are only programs, the default means `"programs"`.
    key_added
        Replaces `nmf` in the names of the fields that are set. By default, `key`.
    layer
        The layer of the query to use in place of `query.X`.
    scale
        The scale of the query's values, as in `nmf_cluster`. `"auto"` assumes the reference's scale, unless the values
        clearly have another.
    batch
        A column of `query.obs`, or several. Each batch is aligned separately, where it needs to be. By default the
        reference's `batch`, if the query has that column; `[]` is none. For meta-programs, it names the query's
        patients, and is by default the reference's `patient`.
    align
        None aligns a cohort that is off the reference's scale, if it then shows the classes. True aligns it in any
        case, and False never does.
    min_overlap
        The minimum fraction of the reference's genes that the query, and each sample, must have. By default, any genes
        that distinguish the classes suffice.
    replay
        Whether to apply the reference's steps of `onconmf.pp` that the query has not had. The query is not changed.
    n_jobs
        The number of threads. By default, the cores that the process may use.
    copy
        Return a changed copy, and leave `query` as it is.

    Returns
    -------
    None, or the copy if `copy`. Sets `obs["nmf"]` (missing for a sample that fits no class), `obs["nmf_nearest"]`
    (its nearest class anyway), `obs["nmf_confidence"]`, `obs["nmf_distance"]` (1 for a typical member of the class),
    `obsm["X_nmf"]` and `uns["nmf"]`, with the tables that `get.validation` reads.
    """
    check_writable(query, copy)
    if isinstance(reference, str | os.PathLike):
        reference = read_model(reference, key)
    check_anndata(reference, "reference")
    if not query.n_obs:
        raise ValueError("The query has no samples.")
    check_choice("scale", scale, SCALES)
    check_optional_bool("align", align)
    result = read_any_result(reference, key)
    n_threads = as_thread_count(n_jobs)
    key = result.keys.record
    keys = Keys(key_added or key)
    if not 0 <= min_overlap <= 1:
        raise ValueError(
            Text("{@min_overlap} must be a fraction from 0 to 1, not {value!r}.", value=min_overlap)
        )
    if query is reference and keys.record == key and not copy:
        raise ValueError(
            "Projecting the reference on itself would replace its result. Pass `key_added` or copy=True."
        )

    dataset = read_dataset(query, layer, n_threads=n_threads)
    params: dict[str, Any] = {"key": key, "layer": layer, "min_overlap": min_overlap, "replay": replay}
    if not isinstance(result, ProgramUsageResult):
        params |= {"align": align, "scale": scale}
        return _project_classes(query, dataset, result, keys, batch, params, copy)
    if align:
        raise ValueError(
            Text("{@align=True} is for classes. The usage of programs is found for each row on its own.")
        )
    params["scale"] = scale
    return project_programs(query, dataset, result, keys, batch, params, copy)
