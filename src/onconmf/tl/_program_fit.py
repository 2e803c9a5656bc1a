"""What the fits of programs share: their options, their patients, and the storage of their result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from anndata import AnnData

from .._checks import check_count
from .._engine.matrix import Array
from .._genes.labels import ProgramLabel
from .._input import resolve_gene_mask
from .._messages import Note, Text
from .._obs_columns import read_batch_labels
from .._preprocessing.checks import Float32RangeError
from .._preprocessing.chunks import expand_rows
from .._programs.base import ProgramEstimator
from .._programs.config import MAX_PROGRAMS, MAX_RUNS, MAX_TOP_GENES, ProgramConfig
from .._store.programs import write_programs
from .._store.results.programs import encode_program_labels
from ._fitting import FitRequest, encode_column_options, encode_gene_mask
from ._program_labels import LabelStage


@dataclass(frozen=True)
class ProgramOptions:
    """The checked options of `nmf_programs` that a `FitRequest` does not hold."""

    n_programs: int | None
    n_runs: int | None
    n_top_genes: int
    min_genes: int | None
    mask_var: Any
    """As the user gave it."""
    candidate_genes: Array | None
    """The columns that `mask_var` marks, or None for all."""

    @classmethod
    def from_arguments(
        cls, adata: AnnData, n_programs: Any, n_runs: Any, n_top_genes: Any, min_genes: Any, mask_var: Any
    ) -> Self:
        """Raise a TypeError or a ValueError for an invalid argument."""
        return cls(
            None if n_programs is None else check_count("n_programs", n_programs, 1, MAX_PROGRAMS),
            None if n_runs is None else check_count("n_runs", n_runs, 2, MAX_RUNS),
            check_count("n_top_genes", n_top_genes, ProgramConfig.min_cells, MAX_TOP_GENES),
            None if min_genes is None else check_count("min_genes", min_genes, 0, 10**9),
            mask_var,
            resolve_gene_mask(adata, mask_var),
        )


@dataclass(frozen=True)
class ProgramFit:
    """A fitted estimator, and what is stored with it."""

    estimator: ProgramEstimator
    rows: Array
    """The rows of the AnnData that the estimator's `usage_` is of."""
    n_runs: int
    configs: list[Any]
    input_notes: list[Note]
    """The notes that were emitted before the fit."""
    notes: list[Note]
    """The notes of the fit, which the caller emits."""


def read_patients(request: FitRequest, patient_columns: list[str]) -> pd.Series | None:
    """Return each row's patient, or None without `patient_columns`. Raise a ValueError if the key is such a column."""
    if request.keys.classes in (*patient_columns, *request.batch, *request.covariates):
        template = "{@key_added} would replace the column {name!r}. Choose another."
        raise ValueError(Text(template, name=request.keys.classes))
    return read_batch_labels(request.adata, patient_columns) if patient_columns else None


@contextmanager
def explain_range_error() -> Iterator[None]:
    """Replace a `Float32RangeError`, whose message suggests the option `dtype`, which fits of programs lack."""
    try:
        yield
    except Float32RangeError as error:
        template = "Values of about {unit:.0e} are beyond float32. Rescale the values."
        raise ValueError(Text(template, **error.args[0].fields)) from None


def store_program_fit(
    request: FitRequest,
    options: ProgramOptions,
    fit: ProgramFit,
    observations: str,
    patient_columns: list[str],
    label_stage: LabelStage,
    program_labels: list[ProgramLabel],
    notes: list[Note],
    **extra_entries: Any,
) -> AnnData | None:
    """Store `fit` with all its `notes`. Return the copy of the AnnData if `request.copy` is set, and otherwise None."""
    estimator = fit.estimator
    params = {
        **encode_column_options(batch=request.batch, covariates=request.covariates, patient=patient_columns),
        "n_programs": options.n_programs,
        "n_runs": fit.n_runs,
        "n_top_genes": options.n_top_genes,
        "min_genes": options.min_genes,
        "observations": observations,
        "scale": estimator.model_.preprocessor.scale_.name,
        "layer": request.layer,
        "mask_var": encode_gene_mask(options.mask_var),
        **({"keep_sex_genes": True} if request.keep_sex_genes else {}),
        "rng": request.options.rng,
    }
    n_obs = request.adata.n_obs
    if len(fit.rows) < n_obs:
        estimator.usage_ = expand_rows(estimator.usage_, fit.rows, n_obs, 0)
        if estimator.background_usage_ is not None:
            estimator.background_usage_ = expand_rows(estimator.background_usage_, fit.rows, n_obs, 0)
    target = request.get_target()
    write_programs(
        target,
        request.keys,
        estimator,
        params,
        notes,
        stages=[*estimator.stages_, label_stage.record],
        config=fit.configs,
        observations=observations,
        **encode_program_labels(program_labels),
        **extra_entries,
    )
    return target if request.copy else None
