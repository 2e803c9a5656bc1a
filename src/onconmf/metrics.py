"""These functions measure the quality of classes, of a consensus matrix or of a factorisation.

They take plain arrays, and follow the definitions of the R package NMF.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy

from ._cluster.consensus import compute_cophenetic_correlation, compute_silhouette_widths
from ._engine.jobs import compute_squared_errors
from ._engine.matrix import Array, as_source, make_block
from ._preprocessing.chunks import MAD_TO_SD
from ._stats.markers import compute_specificity

__all__ = [
    "accuracy",
    "cophenetic",
    "dispersion",
    "entropy",
    "explained_variance",
    "factor_silhouette",
    "gene_scores",
    "purity",
    "rss",
    "silhouette",
    "sparseness",
    "specific_genes",
]


def _encode_labels(labels: Any) -> Array:
    """Return an integer code for each of the `labels`, in order of appearance, and -1 for a missing one."""
    return pd.factorize(np.asarray(labels, object))[0]


def _build_contingency_table(truth: Any, classes: Any) -> tuple[Array, int]:
    """Return the sample counts, shape (n_classes, n_true_labels), and the number of samples with a true label.

    Two Series with the same samples in their index are aligned by it.
    """
    are_series = isinstance(truth, pd.Series) and isinstance(classes, pd.Series)
    if are_series and truth.index.is_unique and set(truth.index) == set(classes.index):
        truth = truth.reindex(classes.index)
    truth_codes = _encode_labels(truth)
    class_codes = _encode_labels(classes)
    if len(truth_codes) != len(class_codes):
        raise ValueError(
            f"`truth` has {len(truth_codes):,} labels, but `classes` has {len(class_codes):,}. "
            "Give one of each per sample."
        )
    has_both_labels = (truth_codes >= 0) & (class_codes >= 0)
    if not has_both_labels.any():
        raise ValueError("No sample has both a label in `truth` and one in `classes`.")
    counts = np.zeros((class_codes.max() + 1, truth_codes.max() + 1))
    np.add.at(counts, (class_codes[has_both_labels], truth_codes[has_both_labels]), 1)
    return counts, int(np.count_nonzero(truth_codes >= 0))


def accuracy(truth: Any, classes: Any) -> float:
    """Return the fraction of samples that are correct under the best one-to-one matching of classes to true labels.

    `truth` and `classes` each have one label per sample. Samples without a true label are left out, and samples
    without a class count as wrong.
    """
    counts, labelled_count = _build_contingency_table(truth, classes)
    best_matching = linear_sum_assignment(counts, maximize=True)
    return float(counts[best_matching].sum() / labelled_count)


def purity(truth: Any, classes: Any) -> float:
    """Return the fraction of samples whose true label is the most common one in their class."""
    counts, labelled_count = _build_contingency_table(truth, classes)
    return float(counts.max(axis=1).sum() / labelled_count)


def entropy(truth: Any, classes: Any) -> float:
    """Return the entropy of the true labels within the classes, from 0 for pure classes to 1 for even mixtures."""
    counts, _ = _build_contingency_table(truth, classes)
    true_label_count = counts.shape[1]
    if true_label_count == 1:
        return 0.0
    label_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return float(abs(xlogy(counts, label_fractions).sum()) / (counts.sum() * np.log(true_label_count)))


def _validate_consensus(consensus: Any) -> Array:
    """Return `consensus` as a float array. Raises ValueError if it is not a valid consensus matrix."""
    matrix = np.asarray(consensus, float)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        raise ValueError(
            f"`consensus` must be a square matrix of two samples or more, but its shape is {matrix.shape}."
        )
    if not np.all((matrix >= 0) & (matrix <= 1)):
        raise ValueError(
            f"`consensus` must have values from 0 to 1, but they range from {matrix.min()} to {matrix.max()}."
        )
    if not np.allclose(matrix, matrix.T):
        asymmetry = np.abs(matrix - matrix.T).max()
        raise ValueError(
            f"`consensus` must be symmetric, but it differs from its transpose by {asymmetry:g}."
        )
    if not np.allclose(np.diag(matrix), 1):
        raise ValueError(
            f"`consensus` must have ones on its diagonal, but it has {np.diag(matrix).min():g} there. "
            "Leave out the samples that have no class."
        )
    return matrix


def cophenetic(consensus: Any) -> float:
    """Return the cophenetic correlation of a consensus matrix C, which is near 1 if the classes are stable.

    It is Pearson's correlation between the distances 1 - C and the distances in their average-linkage tree.
    """
    return compute_cophenetic_correlation(_validate_consensus(consensus))


def dispersion(consensus: Any) -> float:
    """Return the dispersion of a consensus matrix C, which is the mean of 4 (C - ½)². It is 1 if all runs agree."""
    return float(np.mean(4 * (_validate_consensus(consensus) - 0.5) ** 2))


def _check_label_count(label_count: int, row_count: int) -> None:
    if label_count != row_count:
        raise ValueError(
            f"`classes` must have a class for each of the {row_count:,} rows, but it has {label_count:,} labels."
        )


def _encode_one_hot(classes: Any) -> Array:
    """Return the indicator matrix of `classes`, shape (n_rows, n_classes). Raises ValueError if any is missing."""
    codes = _encode_labels(classes)
    missing_count = np.count_nonzero(codes < 0)
    if missing_count:
        raise ValueError(
            f"`classes` must have a class for each row, but it is missing for {missing_count:,}. Leave those rows out."
        )
    return np.eye(codes.max() + 1)[codes]


def _compute_silhouette_from_sums(similarity_sums: Array, indicators: Array) -> Array:
    """Return the silhouette widths under the distance 1 - similarity, shape (n_rows,).

    `similarity_sums` has each row's total similarity to each class, including the similarity of 1 to itself. It has
    the shape of `indicators`, (n_rows, n_classes).
    """
    class_sizes = indicators.sum(axis=0)
    is_member = indicators > 0
    row_class_sizes = indicators @ class_sizes
    within_similarity = (similarity_sums[is_member] - 1) / np.maximum(row_class_sizes - 1, 1)
    nearest_similarity = np.where(is_member, -np.inf, similarity_sums / class_sizes).max(axis=1)
    return compute_silhouette_widths(1 - within_similarity, 1 - nearest_similarity, row_class_sizes)


def silhouette(consensus: Any, classes: Any) -> Array:
    """Return each sample's silhouette width in a consensus matrix C, under the distance 1 - C.

    A width near 1 means that the sample fits its class well. Every sample must have a label in `classes`.
    """
    matrix = _validate_consensus(consensus)
    labels = np.asarray(classes, object)
    _check_label_count(len(labels), len(matrix))
    indicators = _encode_one_hot(labels)
    return _compute_silhouette_from_sums(matrix @ indicators, indicators)


def _validate_factor(parameter_name: str, factor: Any) -> Array:
    """Return `factor` as a float array. Raises ValueError unless it is a finite, non-empty matrix."""
    matrix = np.asarray(factor, float)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(
            f"`{parameter_name}` must be a matrix with a column for each component, but its shape is {matrix.shape}."
        )
    non_finite_values = matrix[~np.isfinite(matrix)]
    if non_finite_values.size:
        raise ValueError(f"`{parameter_name}` must hold finite numbers, but it has {non_finite_values[0]}.")
    return matrix


def factor_silhouette(factor: Any, classes: Any = None) -> Array:
    """Return the silhouette width of each row of the usage or the loadings, under the distance 1 - correlation.

    By default, the class of a row is its largest component. A constant row counts as uncorrelated with all others.
    A row of zeros, such as a gene that was not in the fit, is left out and gets NaN.
    """
    factor = _validate_factor("factor", factor)
    is_nonzero_row = factor.any(axis=1)
    widths = np.full(len(factor), np.nan)
    if not is_nonzero_row.any():
        return widths
    labels = factor.argmax(axis=1) if classes is None else np.asarray(classes, object)
    _check_label_count(len(labels), len(factor))
    indicators = _encode_one_hot(labels[is_nonzero_row])

    rows = factor[is_nonzero_row]
    centred_rows = rows - rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred_rows, axis=1, keepdims=True)
    unit_rows = centred_rows / np.where(norms > 0, norms, 1)
    correlation_sums = unit_rows @ (unit_rows.T @ indicators)
    # A constant row has a unit vector of zeros, so its correlation of 1 with itself must be added.
    correlation_sums += np.where(norms == 0, indicators, 0)
    widths[is_nonzero_row] = _compute_silhouette_from_sums(correlation_sums, indicators)
    return widths


def sparseness(matrix: Any) -> float:
    """Return Hoyer's sparseness, averaged over the columns of `matrix` that are not all zero.

    It is 0 for a column of equal values, and 1 for a column with a single non-zero value. The R package NMF reports
    it for the loadings, and for the transpose of the usage.
    """
    magnitudes = np.abs(_validate_factor("matrix", np.reshape(matrix, (len(matrix), -1))))
    row_count = len(magnitudes)
    columns = magnitudes[:, magnitudes.any(axis=0)]
    if row_count == 1 or not columns.size:
        raise ValueError(
            "`matrix` must have at least two rows, and a column that is not all zero. "
            f"Its non-zero columns have the shape {columns.shape}."
        )
    norm_ratios = columns.sum(axis=0) / np.linalg.norm(columns, axis=0)
    max_norm_ratio = np.sqrt(row_count)
    return float(np.mean((max_norm_ratio - norm_ratios) / (max_norm_ratio - 1)))


def rss(X: Any, usage: Any, loadings: Any) -> float:
    """Return the residual sum of squares of a factorisation, which is Σ (X - usage @ loadings.T)².

    `X` has samples in rows and genes in columns. Its missing values are left out, and a sparse `X` is not made dense.
    """
    usage = _validate_factor("usage", usage)
    loadings = _validate_factor("loadings", loadings)
    source = as_source(X if hasattr(X, "dtype") else np.asarray(X))
    if source.shape != (len(usage), len(loadings)) or usage.shape[1] != loadings.shape[1]:
        raise ValueError(
            f"`usage` of shape {usage.shape} and `loadings` of shape {loadings.shape} do not make a matrix of the "
            f"shape of `X`, {source.shape}."
        )
    gene_indices = np.arange(len(loadings))
    sample_weights = np.ones(len(usage))
    matrix = source.open_matrix(
        lambda chunk, _: make_block(chunk, gene_indices, 1.0, "float64", True), sample_weights
    )
    squared_errors = compute_squared_errors(matrix, [(usage.T, loadings.T, gene_indices)], len(gene_indices))
    return float(squared_errors[0])


def explained_variance(X: Any, usage: Any, loadings: Any) -> float:
    """Return the fraction of the sum of squares of `X` that a factorisation explains, which is 1 - RSS / ΣX².

    `X` is not centred first.
    """
    total_sum_of_squares = rss(X, np.zeros_like(usage), loadings)
    if total_sum_of_squares == 0:
        raise ValueError("`X` is all zero, so it has no variance to explain.")
    return 1 - rss(X, usage, loadings) / total_sum_of_squares


def gene_scores(loadings: Any) -> Array:
    """Return how specific each gene is to one component, by the entropy-based score of Kim and Park.

    The score is 1 for a gene with a loading in only one component. It is 0 for a gene whose loadings are equal in
    all components, which includes a gene that was not in the fit.
    """
    return compute_specificity(np.abs(_validate_factor("loadings", loadings)))


def specific_genes(loadings: Any) -> Array:
    """Return whether each gene is specific to a component, by the criteria of Kim and Park.

    Its score from `gene_scores` must be at least three median absolute deviations above the median score, and its
    largest loading must be at least the median loading. Genes whose loadings are all zero are left out.
    """
    magnitudes = np.abs(_validate_factor("loadings", loadings))
    gene_count, component_count = magnitudes.shape
    is_used = magnitudes.any(axis=1)
    if component_count == 1 or not is_used.any():
        return np.zeros(gene_count, bool)
    scores = gene_scores(magnitudes)
    median_score = np.median(scores[is_used])
    score_deviation = MAD_TO_SD * np.median(np.abs(scores[is_used] - median_score))
    has_high_score = scores >= median_score + 3 * score_deviation
    has_high_loading = magnitudes.max(axis=1) >= np.median(magnitudes[is_used])
    return is_used & has_high_score & has_high_loading
