"""Row and column sums of a chunk of the input matrix. A missing entry (NaN) counts as 0 in the sums.

In a summary, the rows of `by_sample`, shape (3, n_samples), are the number of missing entries, Σ|x| and the number of
negative entries. Those of `by_gene`, shape (4, n_genes), are the number of missing entries, Σ|x|, Σx and Σx².
The caller must zero both.
"""

import numpy as np

from .arrays import Array
from .jit import compile_inline, compile_kernel


@compile_inline
def _accumulate_entry(entry: float, gene: int, by_gene: Array) -> tuple[float, float, float]:
    """Add `entry` to column `gene` of `by_gene`, and return its three terms of `by_sample`."""
    is_missing = np.isnan(entry)
    value = 0.0 if is_missing else np.float64(entry)
    by_gene[0, gene] += np.float64(is_missing)
    by_gene[1, gene] += abs(value)
    by_gene[2, gene] += value
    by_gene[3, gene] += value * value
    return np.float64(is_missing), abs(value), np.float64(value < 0)


@compile_kernel
def summarize_dense(values: Array, by_sample: Array, by_gene: Array) -> None:
    """Fill `by_sample` and `by_gene` from `values`, shape (n_samples, n_genes)."""
    for sample in range(values.shape[0]):
        n_missing = 0.0
        absolute_sum = 0.0
        n_negative = 0.0
        for gene in range(values.shape[1]):
            terms = _accumulate_entry(values[sample, gene], gene, by_gene)
            n_missing += terms[0]
            absolute_sum += terms[1]
            n_negative += terms[2]
        by_sample[0, sample] = n_missing
        by_sample[1, sample] = absolute_sum
        by_sample[2, sample] = n_negative


@compile_kernel
def summarize_sparse(indptr: Array, indices: Array, data: Array, by_sample: Array, by_gene: Array) -> None:
    """Fill `by_sample` and `by_gene` from the arrays of a CSR matrix."""
    for sample in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[sample]), np.uintp(indptr[sample + 1])):
            terms = _accumulate_entry(data[entry], np.uintp(indices[entry]), by_gene)
            for statistic, term in enumerate(terms):
                by_sample[statistic, sample] += term


@compile_kernel
def sum_count_moments(indptr: Array, indices: Array, data: Array, by_cell: Array, by_gene: Array) -> None:
    """Add the moments of a CSR matrix of counts x, whose rows have the totals t.

    `by_cell`, shape (2, n_cells), gets t and Σ(x > 0). `by_gene`, shape (n_genes, 5), gets Σx, Σtx, Σx², Σx²/t and
    Σ(x > 0).
    """
    for cell in range(len(indptr) - 1):
        entries = range(np.uintp(indptr[cell]), np.uintp(indptr[cell + 1]))
        total = 0.0
        n_detected = 0.0
        for entry in entries:
            total += data[entry]
            n_detected += data[entry] > 0
        by_cell[0, cell] = total
        by_cell[1, cell] = n_detected
        inverse_total = 1 / total if total > 0 else 1.0
        for entry in entries:
            gene = np.uintp(indices[entry])
            count = np.float64(data[entry])
            by_gene[gene, 0] += count
            by_gene[gene, 1] += count * total
            by_gene[gene, 2] += count * count
            by_gene[gene, 3] += count * count * inverse_total
            by_gene[gene, 4] += count > 0


@compile_kernel
def add_excess_squares(block: Array, threshold: float, by_row: Array, by_column: Array) -> None:
    """Add the squares of `max(block - threshold, 0)` to the sums `by_row` and `by_column`. All are float32."""
    for row in range(block.shape[0]):
        row_sum = np.float32(0)
        for column in range(block.shape[1]):
            excess = max(block[row, column] - np.float32(threshold), np.float32(0))
            row_sum += excess * excess
            by_column[column] += excess * excess
        by_row[row] += row_sum
