"""Where a cohort from another platform has its mean in the discriminant space. That position is its mix of classes.

Centring each gene removes the platform's effect, but also this position. Two things still show it: how the centred
samples cluster, and which markers are high in the whole cohort.
"""

from typing import NamedTuple

import numpy as np
from numpy.linalg import inv, slogdet, solve
from scipy.special import expit

from .._engine.matrix import Array
from .._engine.mixtures import compute_count_log_probability, compute_responsibilities
from .centroids import TINY, Centroids
from .classifier import NearestCentroidClassifier
from .config import AlignerConfig


class PositionPrior(NamedTuple):
    """A Gaussian prior on the position. A precision of 0 is flat."""

    mean: Array
    precision: Array


def _estimate_from_gene_means(
    centroids: Centroids, gene_means: Array, config: AlignerConfig
) -> PositionPrior:
    """Regress the cohort's gene means on the class contrasts, by weighted least squares."""
    centers = centroids.space.centers
    root_weights = np.sqrt(centroids.gene_weights)
    terms = np.column_stack([np.ones(len(gene_means)), centroids.grand_mean, centroids.contrasts.T])
    coefficients = np.linalg.lstsq(terms * root_weights[:, None], gene_means * root_weights, rcond=1e-5)[0]
    residuals = (gene_means - terms @ coefficients) * root_weights
    degrees_of_freedom = max(len(gene_means) - terms.shape[1], 1e-9)
    variance = residuals @ residuals * (1 / degrees_of_freedom + config.platform_correlation**2) + TINY
    return PositionPrior(coefficients[2:] @ centers, np.eye(centers.shape[1]) / variance)


def _fit_shifted_mixture(
    points: Array,
    centers: Array,
    covariance: Array,
    class_fractions: Array,
    prior: PositionPrior,
    config: AlignerConfig,
) -> Array:
    """Return the position for which `gain * points + position` best fits a Gaussian mixture with these `centers`.

    The EM algorithm estimates the position, the gain, the class fractions and a shared covariance. All starts run at
    once, on the first axis of each array, and the one with the highest posterior density wins.
    """
    n_samples, n_axes = points.shape
    n_classes = len(centers)
    prior_counts = n_classes * class_fractions
    prior_scatter = config.covariance_prior_samples * covariance
    covariance_samples = n_samples + config.covariance_prior_samples
    gain_precision = config.gain_deviation**-2

    # The starts: the prior's mean, the reference's mix, and each large class alone.
    largest_classes = np.argsort(-class_fractions)[: config.max_starts]
    pure_fractions = (n_samples * np.eye(n_classes)[largest_classes] + prior_counts) / (n_samples + n_classes)
    fractions = np.vstack([class_fractions, class_fractions, pure_fractions])
    positions = fractions @ centers
    positions[0] = prior.mean
    gains = np.ones(len(fractions))
    covariances = np.tile(covariance, (len(fractions), 1, 1))
    shifted = points + positions[:, None]

    for iteration in range(config.n_iter + 1):
        # E step.
        precisions = inv(covariances)
        coefficients = precisions @ centers.T
        intercepts = np.log(fractions) - np.sum(centers.T * coefficients, axis=1) / 2
        memberships, log_likelihoods = compute_responsibilities(shifted @ coefficients + intercepts[:, None])
        counts = memberships.sum(axis=1)
        if iteration == config.n_iter:
            break

        # M step. The points are centred, so position and gain are independent. The gain solves a quadratic equation.
        targets = memberships @ centers
        fractions = (counts + prior_counts) / (n_samples + n_classes)
        right_sides = precisions @ (counts @ centers)[:, :, None] + (prior.precision @ prior.mean)[:, None]
        positions = solve(n_samples * precisions + prior.precision, right_sides)[:, :, 0]
        quadratic = np.sum(points @ precisions * points, axis=(1, 2)) + gain_precision
        linear = np.sum(points @ precisions * targets, axis=(1, 2)) + gain_precision
        gains = (linear + np.sqrt(linear**2 + 4 * quadratic * points.size)) / (2 * quadratic)
        shifted = gains[:, None, None] * points + positions[:, None]
        cross_products = shifted.mT @ targets
        center_products = (centers.T * counts[:, None]) @ centers
        scatter = shifted.mT @ shifted - cross_products - cross_products.mT + center_products
        covariances = (scatter + prior_scatter) / covariance_samples

    # The terms of -2 log posterior that the E step leaves out, since they are the same for all classes.
    deviances = (
        np.sum(precisions * (shifted.mT @ shifted + prior_scatter), axis=(1, 2))
        + covariance_samples * slogdet(covariances)[1]
        + np.vecdot((positions - prior.mean) @ prior.precision, positions - prior.mean)
        + gain_precision * (gains - 1) ** 2
    )
    log_jacobians = n_samples * n_axes * np.log(gains)
    log_dirichlet_factors = compute_count_log_probability(counts, np.log(fractions), prior_counts)
    log_posteriors = log_likelihoods + log_jacobians + log_dirichlet_factors - deviances / 2
    return np.asarray(positions[log_posteriors.argmax()])


def _shrink_to_reference(
    position: Array, same_mix_covariance: Array, any_mix_covariance: Array, error: Array
) -> Array:
    """Average over two equally probable models: the cohort is drawn like the reference, or has any other mix."""
    same_mix_deviance, any_mix_deviance = (
        position @ solve(covariance + error, position) + slogdet(covariance + error)[1]
        for covariance in (same_mix_covariance, any_mix_covariance)
    )
    same_mix_probability = expit((any_mix_deviance - same_mix_deviance) / 2)
    return np.asarray(position - same_mix_probability * error @ solve(same_mix_covariance + error, position))


def estimate_cohort_position(
    classifier: NearestCentroidClassifier, points: Array, gene_means: Array | None, config: AlignerConfig
) -> tuple[Array, Array]:
    """Return the cohort's position, shape (n_axes,), and the covariance of its error.

    Parameters
    ----------
    points
        The centred samples in the discriminant space, shape (n_samples, n_axes).
    gene_means
        The cohort's gene means in the reference's unit, or None if they do not show which genes are high.
    """
    centroids = classifier.centroids_
    n_samples, n_axes = points.shape
    n_reference_samples = centroids.class_sizes.sum()
    is_present = centroids.class_sizes > 0
    centers = (classifier.calibration_.held_out_means @ centroids.space.centers)[is_present]
    class_fractions = centroids.class_fractions[is_present]
    between_covariance = (centers.T * class_fractions) @ centers
    # The second term is the sampling error of the centers.
    within_covariance = classifier.member_covariance
    within_covariance = within_covariance + np.eye(n_axes) * np.trace(within_covariance) / n_reference_samples

    prior = PositionPrior(np.zeros(n_axes), np.zeros((n_axes, n_axes)))
    if gene_means is not None:
        prior = _estimate_from_gene_means(centroids, gene_means, config)
    mixture_position = _fit_shifted_mixture(
        points, centers, within_covariance, class_fractions, prior, config
    )

    # The sampling error of a difference between two means, and the error of the model.
    mixture_precision = inv(within_covariance * (2 / n_samples + config.mixture_model_error))
    error = inv(mixture_precision + prior.precision)
    position = error @ (mixture_precision @ mixture_position + prior.precision @ prior.mean)
    same_mix_covariance = (between_covariance + within_covariance) * (1 / n_samples + 1 / n_reference_samples)
    return _shrink_to_reference(position, same_mix_covariance, between_covariance, error), error
