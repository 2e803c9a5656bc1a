"""The usage of meta-programs, which is relative to the cells of the same patient that do not use them.

A patient's copy-number changes shift the unconstrained coefficient of a program alike in all of that patient's cells.
Subtracting its lowest mode removes the shift.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._classify.model import Model
from ..._engine.matrix import Array, Chunk, Source
from ..._preprocessing.chunks import (
    expand_column_values,
    expand_row_values,
    get_entries,
    replace_entries,
)
from ..._preprocessing.size_factors import compute_totals
from ..config import ProgramConfig
from ..least_squares import add_ridge, solve_nnls
from ..spectra import estimate_background
from .config import MetaProgramConfig


def split_rows_by_patient(patients: Array) -> list[Array]:
    """Return the ascending rows of each patient index in `patients`. Rows with -1 are in none."""
    order = np.argsort(patients, kind="stable")
    return np.split(order, np.cumsum(np.bincount(patients + 1, minlength=1)))[1:-1]


def _impute_from_profile(chunk: Chunk, profile: Array) -> Chunk:
    """Return `chunk` with each NaN replaced by its gene's `profile`, scaled to the row's observed values."""
    entries = get_entries(chunk)
    is_missing = np.isnan(entries)
    if not is_missing.any():
        return chunk
    expected = expand_column_values(chunk, profile)
    observed_totals = compute_totals(replace_entries(chunk, np.nan_to_num(entries)))
    expected_totals = profile.sum() - compute_totals(replace_entries(chunk, expected * is_missing))
    depths = observed_totals / np.maximum(expected_totals, 1e-6 * profile.sum())
    return replace_entries(chunk, np.where(is_missing, expected * expand_row_values(chunk, depths), entries))


def _summarize_chunk(read: Callable[[Chunk], Chunk], loadings: Array, chunk: Chunk, start: int) -> Array:
    """Return each row's products with `loadings`, its sum and its sum of squares, shape (n_rows, n_loadings + 2)."""
    values = _impute_from_profile(read(chunk), loadings[-1])
    squares = replace_entries(values, np.square(get_entries(values)))
    return np.column_stack([values @ loadings.T, compute_totals(values), compute_totals(squares)])


@dataclass(frozen=True)
class Activities:
    """The unconstrained least-squares coefficients of the programs, per unit of the last loading's."""

    values: Array
    """Shape (n_cells, n_programs)."""
    cell_errors: Array
    """Shape (n_cells,). A cell's coefficients have `covariance` times the square of this."""
    covariance: Array
    is_measured: Array
    """Whether a cell has any count in the genes."""

    @classmethod
    def from_source(
        cls, source: Source, read: Callable[[Chunk], Chunk], loadings: Array, config: MetaProgramConfig
    ) -> Activities:
        """Fit `read` of each row. `loadings` has the effect of each program, followed by a whole cell."""
        summaries = np.vstack(list(source.map_chunks(partial(_summarize_chunk, read, loadings))))
        products = summaries[:, :-2]
        totals, squares = summaries[:, -2:].T
        norms = np.linalg.norm(loadings, axis=1) + 1e-150
        norm_products = np.outer(norms, norms)
        inverse_gram = np.linalg.inv(add_ridge(loadings @ loadings.T / norm_products)) / norm_products
        coefficients = products @ inverse_gram
        residual_squares = np.maximum(squares - np.einsum("ij,ij->i", coefficients, products), 0)
        # The coefficient of the whole cell is near 0 where almost nothing was detected.
        depths = np.maximum(coefficients[:, -1], config.min_background_fraction * totals / loadings[-1].sum())
        depths[totals <= 0] = np.inf
        errors = np.sqrt(residual_squares / loadings.shape[1]) / depths
        return cls(coefficients[:, :-1] / depths[:, None], errors, inverse_gram[:-1, :-1], totals > 0)

    def estimate_baselines(self, rows: Array, config: ProgramConfig) -> Array:
        """Return each program's lowest mode in `rows`, shape (n_programs,)."""
        errors = self.cell_errors[rows]
        return np.array(
            [
                estimate_background(column, np.sqrt(variance) * errors, config)
                for column, variance in zip(self.values[rows].T, self.covariance.diagonal(), strict=True)
            ]
        )

    def subtract_baselines(self, rows: Array, baselines: Array) -> Array:
        """Return the non-negative least-squares coefficients of `rows`, as measured from `baselines`."""
        values = self.values[rows] - baselines
        if not values.size:
            return np.asarray(values)
        scales = np.sqrt(self.covariance.diagonal())
        precision = np.linalg.inv(self.covariance / np.outer(scales, scales))
        return np.asarray(solve_nnls(precision, precision @ (values / scales).T).T * scales)


def compute_relative_usage(
    model: Model,
    source: Source,
    read: Callable[[Chunk], Chunk],
    row_mask: Array,
    patients: Array,
    program_config: ProgramConfig,
    config: MetaProgramConfig,
) -> Array:
    """Return the usage of the programs and then of the background, shape (n_cells, model.k).

    `read` gives the weighted genes. `patients` has each cell's index, or -1. The model's background is the baseline of
    the cells without a patient, and of patients with too few cells. A row sums to 1, or is zero if it is outside
    `row_mask` or has no count in the model's genes.
    """
    loadings = model.parts[:, 0].astype(float) * model.preprocessor.gene_weights_
    loadings[:-1] -= loadings[-1]
    activities = Activities.from_source(source, read, loadings, config)
    is_measured = row_mask & activities.is_measured
    usage = np.zeros((len(patients), model.k), np.float32)
    for index, rows in enumerate(split_rows_by_patient(np.where(is_measured, patients + 1, -1))):
        has_baseline = index > 0 and len(rows) >= config.min_patient_cells
        baselines = (
            activities.estimate_baselines(rows, program_config) if has_baseline else np.zeros(model.k - 1)
        )
        program_usage = activities.subtract_baselines(rows, baselines)
        totals = program_usage.sum(axis=1, keepdims=True)
        usage[rows] = np.hstack([program_usage / np.maximum(totals, 1), np.maximum(1 - totals, 0)])
    return usage
