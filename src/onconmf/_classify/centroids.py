"""Class centroids with a diagonal covariance, and distances from them.

Features are normalised values, dense, (n_samples, n_genes), and NaN where missing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._engine.matrix import Array
from .config import ClassifierConfig

TINY = 1e-30
ROWS_PER_BLOCK = 24
"""Blocks of this size stay in the processor's cache."""


class DiscriminantSpace(NamedTuple):
    """The subspace in which the weighted centroids differ. It has at most n_classes - 1 axes."""

    axes: Array
    """(n_genes, n_axes): multiplies centred features."""
    centers: Array
    """(n_classes, n_axes): the centroids."""
    noise_covariance: Array
    """(n_axes, n_axes): of members around their centroid, if genes were independent."""


class ResidualModel(NamedTuple):
    """Scales residuals so that independent noise gives a squared distance of 1, with any subset of the genes."""

    variances: Array
    weights: Array
    distance_variance: float
    """The variance of that distance under independent Gaussian noise."""


def compute_squared_distance_matrix(gram: Array) -> Array:
    """Return the squared distances between points, from their Gram matrix."""
    return np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 0)


def compute_class_moments(features: Array, classes: Array, n_classes: int) -> Array:
    """Return the count, sum and sum of squares of the observed features, shape (3, n_classes, n_genes)."""
    moments = np.zeros((3, n_classes, features.shape[1]))
    for start in range(0, len(features), ROWS_PER_BLOCK):
        rows = slice(start, start + ROWS_PER_BLOCK)
        indicators = (np.arange(n_classes)[:, None] == classes[rows]).astype(float)
        is_observed = ~np.isnan(features[rows])
        block = np.where(is_observed, features[rows], 0).astype(float)
        moments[0] += indicators @ is_observed
        moments[1] += indicators @ block
        moments[2] += indicators @ np.square(block, out=block)
    return moments


@dataclass(frozen=True)
class Centroids:
    class_sizes: Array
    means: Array
    """(n_classes, n_genes)."""
    noise_variances: Array
    """Each gene's pooled within-class variance."""
    gene_weights: Array
    """Each gene's weight in the distance that picks the nearest centroid."""
    config: ClassifierConfig

    @classmethod
    def from_moments(cls, moments: Array, config: ClassifierConfig) -> Self:
        """Estimate centroids from `compute_class_moments`. A gene's weight is the R² of its one-way ANOVA."""
        counts, sums, squares = moments
        class_sizes = counts.max(axis=1)
        sample_counts = np.maximum(counts.sum(axis=0), 1)
        grand_means = sums.sum(axis=0) / sample_counts
        # A gene's only observed value in a class is one patient's, which a model file must not hold.
        has_mean = counts >= np.clip(class_sizes, 1, 2)[:, None]
        means = np.where(has_mean, sums / np.maximum(counts, 1), grand_means)

        between_squares = (counts * (means - grand_means) ** 2).sum(axis=0)
        total_squares = np.maximum(squares.sum(axis=0) - sample_counts * grand_means**2, 0)
        within_squares = np.maximum(total_squares - between_squares, 0)
        degrees_of_freedom = np.maximum(sample_counts - np.count_nonzero(class_sizes), 0)
        nonzero_degrees = np.maximum(degrees_of_freedom, 1)

        # The floor keeps the variances positive if most genes are constant within classes.
        variance_floor = 1e-3 * np.mean(total_squares / sample_counts) + TINY
        prior_variance = np.median(within_squares / nonzero_degrees) + variance_floor
        prior_degrees = config.variance_prior_samples
        variances = (within_squares + prior_degrees * prior_variance) / (degrees_of_freedom + prior_degrees)
        weights = between_squares / (between_squares + variances * nonzero_degrees) + 1e-9
        return cls(
            class_sizes,
            means.astype(np.float32),
            variances.astype(np.float32),
            weights.astype(np.float32),
            config,
        )

    def select_genes(self, which: Array) -> Self:
        return replace(
            self,
            means=self.means[:, which],
            noise_variances=self.noise_variances[which],
            gene_weights=self.gene_weights[which],
        )

    @property
    def class_fractions(self) -> Array:
        return np.asarray(self.class_sizes / self.class_sizes.sum())

    @cached_property
    def grand_mean(self) -> Array:
        return np.asarray(self.class_fractions @ self.means, np.float32)

    @cached_property
    def contrasts(self) -> Array:
        """The centroids minus the grand mean, shape (n_classes, n_genes)."""
        return np.asarray(self.means - self.grand_mean, np.float32)

    @cached_property
    def between_variances(self) -> Array:
        return np.asarray(self.class_fractions @ self.contrasts**2)

    @property
    def total_variances(self) -> Array:
        return np.asarray(self.noise_variances + self.between_variances)

    @property
    def gene_importance(self) -> Array:
        """Each gene's contribution to the weighted distances between the centroids."""
        return np.asarray(self.gene_weights * self.between_variances)

    @cached_property
    def space(self) -> DiscriminantSpace:
        root_weights = np.sqrt(self.gene_weights)
        weighted_contrasts = (self.contrasts * root_weights).astype(float)
        left, singular_values, right = np.linalg.svd(weighted_contrasts, full_matrices=False)
        max_rank = np.count_nonzero(self.class_sizes) - 1
        rank = min(max_rank, np.count_nonzero(singular_values > 1e-4 * singular_values[0]))
        axes = right[:rank].T * root_weights[:, None]
        centers = (left * singular_values)[:, :rank]
        return DiscriminantSpace(axes.astype(np.float32), centers, (axes.T * self.noise_variances) @ axes)

    @cached_property
    def residual_model(self) -> ResidualModel:
        total_weight = self.config.total_variance_weight
        variances = (1 - total_weight) * self.noise_variances + total_weight * self.total_variances
        # The correlation ratio, kept above 0 so that the weights exist if no gene separates the classes.
        weights = np.sqrt(1.01 - self.noise_variances / self.total_variances)
        expected_terms = weights * self.noise_variances / variances
        total = expected_terms.sum()
        return ResidualModel(
            variances.astype(np.float32),
            (weights / total).astype(np.float32),
            2 * float(expected_terms @ expected_terms / total**2),
        )

    def compute_residuals(self, features: Array, classes: Array) -> Array:
        """Return winsorised residuals, shaped like `features`. A row's sum of squares is its distance."""
        variances, weights, _ = self.residual_model
        residuals = (features - self.means[classes]) / np.sqrt(variances)
        residuals = residuals.clip(-self.config.max_residual, self.config.max_residual) * np.sqrt(weights)
        is_missing = np.isnan(residuals)
        if not is_missing.any():
            return np.asarray(residuals)
        expected_distances = ~is_missing @ (weights * self.noise_variances / variances) + TINY
        return np.asarray(np.where(is_missing, 0, residuals) / np.sqrt(expected_distances)[:, None])

    def compute_class_distances(self, features: Array) -> tuple[Array, Array]:
        """Return weighted squared distances to the centroids, and how much of the signal each sample observes.

        The distances, (n_samples, n_classes), lack a constant for each sample, and are infinite for an empty class.
        The observed fractions have shape (n_samples,).
        """
        is_missing = np.isnan(features)
        coefficients = self.contrasts * self.gene_weights
        norm_terms = coefficients * self.contrasts
        squared_norms = norm_terms.sum(axis=1)
        observed_fractions = np.ones(len(features))
        if is_missing.any():
            squared_norms = ~is_missing @ norm_terms.T
            observed_fractions = squared_norms.sum(axis=1) / (norm_terms.sum() + TINY) + 1e-9
        centered = np.where(is_missing, 0, features - self.grand_mean)
        distances = (squared_norms - 2 * centered @ coefficients.T) / observed_fractions[:, None]
        return np.where(self.class_sizes > 0, distances, np.inf), observed_fractions

    def compute_separations(self) -> Array:
        """Return a lower confidence bound of the distances between centroids, in standard deviations of the noise."""
        standardized = self.means / np.sqrt(self.noise_variances)
        squared_distances = compute_squared_distance_matrix(standardized @ standardized.T)
        sampling_variances = 1 / np.maximum(self.class_sizes, 1)
        # The mean plus two standard deviations of a chi-squared variable with one degree of freedom per gene.
        n_genes = len(self.gene_weights)
        null_bound = n_genes + 2 * np.sqrt(2 * n_genes)
        null_distances = np.add.outer(sampling_variances, sampling_variances) * null_bound
        return np.sqrt(np.maximum(squared_distances - null_distances, 0))
