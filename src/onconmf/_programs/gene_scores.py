"""The score and expression of every gene in each program, from its regression on the usage."""

from functools import partial

import numpy as np

from .._engine.matrix import Array, Chunk
from .._preprocessing.data import PreprocessedData
from .config import ProgramConfig
from .counts import CountMoments, CountReader
from .least_squares import add_ridge, solve_nnls
from .unmeasured_genes import UnmeasuredGenes


def _multiply_usage(read: CountReader, usage: Array, chunk: Chunk, start: int) -> Array:
    return np.asarray(usage[start : start + chunk.shape[0]].T.astype(float) @ read(chunk))


def compute_usage_products(data: PreprocessedData, usage: Array) -> Array:
    """Return `usage.T` times the unlogged values of all genes, shape (n_programs, n_genes)."""
    multiply_chunk = partial(_multiply_usage, CountReader.from_data(data), usage)
    return np.asarray(sum(data.view.source.map_chunks(multiply_chunk)))


def regress_genes(
    data: PreprocessedData, moments: CountMoments, usage: Array, config: ProgramConfig
) -> tuple[Array, Array]:
    """Return the scores and the expression, both float32 of shape (n_genes, n_programs).

    For a cell that uses one program alone, the score is the gene's z-score, and the expression is its fraction of the
    counts. Each cell is weighted by its total.
    """
    products = compute_usage_products(data, usage)
    expression = solve_nnls(_compute_usage_gram(moments, usage), products)
    return compute_gene_scores(products, moments, usage, config), expression.T.astype(np.float32)


def _compute_usage_gram(moments: CountMoments, usage: Array) -> Array:
    return add_ridge(np.einsum("ia,ib,i->ab", usage, usage, moments.cell_totals, dtype=float))


def compute_gene_scores(products: Array, moments: CountMoments, usage: Array, config: ProgramConfig) -> Array:
    """Return the scores of `regress_genes`, from the result of `compute_usage_products`."""
    gram = _compute_usage_gram(moments, usage)
    centered_products = products - np.outer(moments.cell_totals @ usage, moments.gene_fractions)
    variances = moments.gene_variances
    z_scores = np.linalg.solve(gram, centered_products) / np.sqrt(np.where(variances > 0, variances, np.inf))
    scores = z_scores * moments.n_detected / (moments.n_detected + config.score_prior_cells)
    return np.asarray(scores.T, np.float32)


def _sum_measured_counts(
    read: CountReader, usage: Array, cell_totals: Array, chunk: Chunk, start: int
) -> Array:
    """Return each gene's Σ usage × x, followed by Σx, Σx²/t and Σ(x > 0), shape (n_programs + 3, n_genes)."""
    rows = slice(start, start + chunk.shape[0])
    counts = read(chunk).astype(float)
    inverse_totals = 1 / np.where(cell_totals[rows] > 0, cell_totals[rows], 1)
    return np.vstack(
        [usage[rows].T @ counts, counts.sum(axis=0), inverse_totals @ counts**2, (counts > 0).sum(axis=0)]
    )


def regress_unmeasured_genes(
    data: PreprocessedData,
    moments: CountMoments,
    usage: Array,
    unmeasured: UnmeasuredGenes,
    config: ProgramConfig,
) -> tuple[Array, Array]:
    """Return the result of `regress_genes` for the genes of `unmeasured`, from only the groups that measured each."""
    read = CountReader.with_zero_fill(data, unmeasured.gene_indices)
    totals = moments.cell_totals
    sums = np.asarray(sum(data.view.source.map_chunks(partial(_sum_measured_counts, read, usage, totals))))
    products = sums[:-3]
    gene_totals, weighted_squares, n_detected = sums[-3:]
    group_masks = (unmeasured.cell_groups == group for group in range(len(unmeasured.is_measured)))
    group_grams = np.array([usage[mask].T * totals[mask] @ usage[mask] for mask in group_masks])
    # A program that the measuring groups lack gets the gene's mean, from a prior of one cell.
    prior = totals.mean()

    scores = np.zeros(products.shape, np.float32)
    expression = np.zeros(products.shape, np.float32)
    patterns, gene_patterns = np.unique(unmeasured.is_measured.T, axis=0, return_inverse=True)
    for index, is_measured in enumerate(patterns):
        genes = gene_patterns == index
        gram = group_grams[is_measured].sum(axis=0)
        # The usage sums to 1, so the sums of the Gram matrix are the totals of the programs.
        program_totals = gram.sum(axis=0)
        fractions = gene_totals[genes] / program_totals.sum()
        variances = weighted_squares[genes] / program_totals.sum() - fractions**2
        gram += prior * np.eye(len(gram))
        expression[:, genes] = solve_nnls(gram, products[:, genes] + prior * fractions)
        effects = np.linalg.solve(gram, products[:, genes] - np.outer(program_totals, fractions))
        scores[:, genes] = effects / np.sqrt(np.where(variances > 0, variances, np.inf))
    scores *= n_detected / (n_detected + config.score_prior_cells)
    return scores.T, expression.T
