"""The usage of a model's programs in new cells or samples."""

from dataclasses import dataclass

import numpy as np

from .._classify.model import Model
from .._engine.matrix import Array
from .._messages import Note, Text
from .._preprocessing.batches.design import Design
from .._preprocessing.data import TransformedData
from .._preprocessing.dataset import Dataset
from .._preprocessing.scale import Scale
from .._preprocessing.statistics import compute_statistics
from .._preprocessing.steps import ChunkReader
from .config import ProgramConfig, ProgramProjectionConfig
from .meta.config import MetaProgramConfig
from .meta.usage import compute_relative_usage
from .query_fit import QueryFit, measure_query_fit
from .usage import compute_usage_fractions, find_rows_with_usage, split_background


@dataclass(frozen=True)
class QueryUsage:
    """The result of `project_usage`."""

    usage: Array
    background_usage: Array | None
    """These two are as in `ProgramEstimator`."""
    scale: Scale
    """Of the query's values."""
    fit: QueryFit
    notes: tuple[Note, ...]

    @property
    def has_usage(self) -> Array:
        """The mask of the rows that were projected."""
        return find_rows_with_usage(self.usage, self.background_usage)


def _check_scale(fitted: Scale, query: TransformedData) -> None:
    """Raise a ValueError if the query cannot be brought to the `fitted` scale."""
    if query.is_convertible:
        return
    if fitted.is_signed:
        template = (
            "The reference has {@scale=}, so the query needs the same, but it has {query_scale:value}. If that is "
            "wrong, set {@scale}."
        )
    else:
        template = (
            "The usage of programs is found from counts, but the query's values are centred or scaled. Name the "
            "layer that holds the counts with {@layer}, or pass the data as they were before scaling."
        )
    template += " {#nmf_score} scores programs on any scale."
    raise ValueError(Text(template, scale=fitted.name, query_scale=query.scale.name))


def project_usage(
    model: Model,
    dataset: Dataset,
    columns: Array,
    design: Design | None = None,
    *,
    patients: Array | None = None,
    member: str = "cell",
    scale: str = "auto",
    replay_steps: bool = True,
    min_observed_genes: float = 1,
) -> QueryUsage:
    """Return the usage of the rows of `dataset`. No row's usage depends on another row, except for meta-programs.

    Their usage is relative to each patient. `patients` has each row's index, or -1, and by default all rows share one.
    `columns` are those of `dataset` that hold the model's genes. `member` is what the model was fitted to: "cell" or
    "sample". A row with fewer than `min_observed_genes` non-missing values in `columns` has zero usage. The other
    parameters are those of `Preprocessor.transform`.
    """
    query = model.preprocessor.transform(
        dataset,
        columns,
        scale=scale,
        require_integer_counts=member == "cell",
        expects_dropouts=member == "cell",
        replay_steps=replay_steps,
        design=design,
        correction=model.correction,
    )
    _check_scale(model.preprocessor.scale_, query)
    source = query.dataset.source
    row_mask = query.statistics.sample_has_values
    has_missing = bool(query.statistics.sample_missing.any())
    if has_missing:
        n_observed = compute_statistics(source, ChunkReader(columns)).sample_observed
        row_mask = row_mask & (n_observed >= min_observed_genes)
    if model.has_background:
        patients = np.zeros(len(row_mask), int) if patients is None else patients
        configs = ProgramConfig(), MetaProgramConfig()
        usage = compute_relative_usage(model, source, query.read, row_mask, patients, *configs)
    else:
        usage = compute_usage_fractions(model, source, query.read, row_mask, has_missing)
    if not usage.any():
        raise ValueError(
            f"The query has nothing to project: in the reference's genes, each {member} is all zero or has too many "
            "missing values."
        )
    fit = measure_query_fit(
        model, source, query.read, np.flatnonzero(usage.any(axis=1)), ProgramProjectionConfig()
    )
    return QueryUsage(*split_background(model, usage), query.scale, fit, query.notes + query.step_notes)
