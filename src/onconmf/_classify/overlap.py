"""Checks whether the genes that a query has are enough to tell the classes apart."""

from collections.abc import Sequence

import numpy as np

from .._engine.matrix import Array
from .config import ProjectionConfig
from .model import Model

_MIN_LOADING_FRACTION = 0.05
"""The rule for references of formats 1 and 2, which have no noise estimates."""


def _describe_lost_loadings(model: Model, is_found: Array) -> str | None:
    magnitudes = np.abs(model.loadings) * model.preprocessor.gene_weights_[:, None]
    magnitudes = magnitudes[:, magnitudes.any(axis=0)]
    fraction = np.min(magnitudes[is_found].sum(axis=0) / magnitudes.sum(axis=0))
    if fraction >= _MIN_LOADING_FRACTION:
        return None
    return f"They carry only {fraction:.0%} of one class's loadings."


def describe_lost_classes(
    model: Model, is_found: Array, class_names: Sequence[str], config: ProjectionConfig
) -> str | None:
    """Return a sentence on how the genes in the mask `is_found` fail to separate the classes, or None if they do."""
    classifier = model.get_classifier()
    if not classifier.has_gene_features:
        return _describe_lost_loadings(model, is_found)
    centroids = classifier.centroids_
    remaining = centroids.select_genes(is_found[classifier.genes_]).compute_separations()
    required = np.minimum(
        config.min_separation, config.min_separation_fraction * centroids.compute_separations()
    )
    is_present = centroids.class_sizes > 0
    lost_pairs = np.argwhere((remaining < required) & np.outer(is_present, is_present))
    # If some class is still separated from all others, the query is accepted. Samples of the rest get a low confidence.
    if not len(lost_pairs) or len(np.unique(lost_pairs)) < np.count_nonzero(is_present):
        return None
    first, second = lost_pairs[0]
    return f"They do not tell class {class_names[first]!r} from class {class_names[second]!r}."
