"""Cross-validation of the centroids: how far from them new members lie, which the training samples understate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._engine.matrix import Array
from .centroids import Centroids, compute_class_moments
from .config import ClassifierConfig

type GeneSelector = Callable[[Centroids], Array]


@dataclass(frozen=True)
class Calibration:
    """Positions are in centroid coordinates: the coefficients of a linear combination of the centroids."""

    held_out_means: Array
    """(n_classes, n_classes): the mean position of each class's held-out members."""
    excess_covariance: Array
    """(n_classes, n_classes): the covariance of those positions, beyond what independent genes explain."""
    typical_distances: Array
    """For each class, the geometric mean distance of held-out members from its centroid."""
    log_distance_deviation: float
    """The standard deviation of the log distances, beyond what independent genes explain."""

    @classmethod
    def from_independent_noise(cls, n_classes: int, log_distance_deviation: float = 1.0) -> Self:
        """Return the calibration to assume where no sample could be held out."""
        return cls(
            np.eye(n_classes), np.zeros((n_classes, n_classes)), np.ones(n_classes), log_distance_deviation
        )


def assign_folds(classes: Array, n_folds: int) -> Array:
    """Return each sample's fold, stratified by class. The only member of a class gets -1, and is never held out."""
    folds = np.argsort(np.argsort(classes, kind="stable")) % n_folds
    return np.where(np.bincount(classes)[classes] > 1, folds, -1)


def compute_fold_moments(features: Array, classes: Array, n_classes: int, folds: Array) -> dict[int, Array]:
    """Return `compute_class_moments` of each fold."""
    return {
        fold: compute_class_moments(features[folds == fold], classes[folds == fold], n_classes)
        for fold in np.unique(folds).tolist()
    }


def cross_validate(
    features: Array,
    classes: Array,
    folds: Array,
    fold_moments: dict[int, Array],
    select_genes: GeneSelector,
    config: ClassifierConfig,
) -> tuple[Array, Array]:
    """Hold out each fold, and repeat the selection of genes without it.

    For the samples with a fold, return the distances from their centroids, shape (n_held_out,), and the displacements
    from them in centroid coordinates, shape (n_held_out, n_classes).
    """
    total_moments = np.sum(list(fold_moments.values()), axis=0)
    distances = np.zeros(len(features))
    displacements = np.zeros((len(features), total_moments.shape[1]))
    for fold in fold_moments.keys() - {-1}:
        rows = folds == fold
        centroids = Centroids.from_moments(total_moments - fold_moments[fold], config)
        genes = select_genes(centroids)
        centroids = centroids.select_genes(genes)
        held_out = features[np.ix_(rows, genes)]
        distances[rows] = np.square(centroids.compute_residuals(held_out, classes[rows])).sum(axis=1)
        differences = np.nan_to_num(held_out - centroids.means[classes[rows]])
        displacements[rows] = differences @ centroids.space.axes @ np.linalg.pinv(centroids.space.centers)
    return distances[folds >= 0], displacements[folds >= 0]


def fit_calibration(
    centroids: Centroids, classes: Array, distances: Array, displacements: Array
) -> Calibration:
    """Summarise the results of `cross_validate`. `classes` are those of the held-out samples."""
    n_classes = len(centroids.class_sizes)
    if not len(classes):
        return Calibration.from_independent_noise(n_classes)
    class_counts = np.bincount(classes, minlength=n_classes)

    # A duplicated sample can be at distance 0.
    log_distances = np.log(distances + 1e-3)
    prior_samples = centroids.config.distance_prior_samples
    log_sums = np.bincount(classes, log_distances, n_classes) + prior_samples * np.median(log_distances)
    typical_logs = log_sums / (class_counts + prior_samples)
    log_squares = np.sum((log_distances - typical_logs[classes]) ** 2)
    prior_squares = prior_samples * centroids.config.prior_log_distance_deviation**2
    log_variance = (log_squares + prior_squares) / (len(classes) + prior_samples)
    excess_log_variance = max(log_variance - centroids.residual_model.distance_variance, 0)

    indicators = np.arange(n_classes)[:, None] == classes
    mean_displacements = indicators @ displacements / np.maximum(class_counts, 1)[:, None]
    centered = displacements - mean_displacements[classes]
    covariance = centered.T @ centered / max(len(classes) - n_classes, 1)
    to_coordinates = np.linalg.pinv(centroids.space.centers)
    noise_covariance = to_coordinates.T @ centroids.space.noise_covariance @ to_coordinates
    eigenvalues, eigenvectors = np.linalg.eigh(covariance - noise_covariance)
    return Calibration(
        held_out_means=np.eye(n_classes) + mean_displacements,
        excess_covariance=eigenvectors * eigenvalues.clip(0) @ eigenvectors.T,
        typical_distances=np.exp(typical_logs),
        log_distance_deviation=float(np.sqrt(excess_log_variance)),
    )
