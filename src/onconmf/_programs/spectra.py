"""From the consensus loadings to spectra: each gene's fraction of the counts of a cell that uses one program."""

import numpy as np

from .._engine.matrix import Array
from .config import ProgramConfig
from .least_squares import solve_nnls
from .subspace import Subspace
from .training_set import TrainingSet


def estimate_background(usage: Array, standard_errors: Array, config: ProgramConfig) -> float:
    """Return the lowest mode of one program's `usage` (n_cells,), which is that of the cells without the program."""
    level = float(np.quantile(usage, config.background_quantile))
    # The levels are monotonic, and each step changes the window by at least one cell.
    for _ in range(len(usage)):
        previous_level = level
        level = float(np.median(usage[usage <= level + config.background_window * standard_errors]))
        if level == previous_level:
            break
    return level


def compute_spectra(
    loadings: Array, training: TrainingSet, subspace: Subspace, config: ProgramConfig
) -> Array:
    """Return the spectra of the training genes, shape (n_programs, n_genes).

    NMF widens the cone of its components until it encloses the noise, so every cell has a background usage of every
    program. That background is moved into the spectra, which leaves their span unchanged.
    """
    loadings = loadings.astype(float)
    n_programs, n_genes = loadings.shape
    gene_weights = subspace.gene_weights
    products = (training.counts @ (loadings * gene_weights).T).T
    gram = loadings @ loadings.T
    coefficients = solve_nnls(gram, products)

    # The total count, over all genes of the dataset, of one unit of each program.
    weighted_coefficients = coefficients * subspace.cell_weights**2
    targets = (weighted_coefficients @ training.cell_totals)[:, None]
    program_totals = solve_nnls(weighted_coefficients @ coefficients.T, targets)[:, 0]
    program_totals = np.maximum(program_totals, loadings @ (1 / gene_weights)) + 1e-300
    fitted_totals = program_totals @ coefficients + 1e-300
    usage = coefficients * program_totals[:, None] / fitted_totals

    residual_squares = training.counts.power(2) @ gene_weights**2 - np.sum(coefficients * products, axis=0)
    cell_errors = np.sqrt(residual_squares.clip(0) / max(n_genes - n_programs, 1)) / fitted_totals
    program_errors = program_totals * np.sqrt(np.linalg.pinv(gram, hermitian=True).diagonal().clip(0))
    background = np.array(
        [
            estimate_background(usage[program], program_errors[program] * cell_errors, config)
            for program in range(n_programs)
        ]
    )
    if background.sum() > config.max_background:
        background *= config.max_background / background.sum()

    spectra = loadings / gene_weights / program_totals[:, None]
    return np.asarray(spectra * (1 - background.sum()) + background @ spectra)
