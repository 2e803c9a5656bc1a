"""The stored format of the classifier, under `uns[key]["model"]`.

Format 3 keeps centroids of genes under "signature". Formats 1 and 2 keep centroids of the usage under "classifier".
Both are read as a `NearestCentroidClassifier`, and written again under the name that they came from.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._classify.calibration import Calibration
from ..._classify.centroids import Centroids
from ..._classify.classifier import NearestCentroidClassifier
from ..._classify.config import ClassifierConfig
from ..._classify.normalization import Normalizer
from .fields import Field, Record, Schema

GENE_CENTROIDS_KEY = "signature"
USAGE_CENTROIDS_KEY = "classifier"
_MIN_DIRECTION_VARIANCE = 0.01
"""For a class whose stored centroid shows no scatter. It affects only the confidence."""

_NORMALIZER_SCHEMA = Schema(
    Normalizer,
    (
        Field("pseudocount", "pseudocount", decode=float),
        Field("levels", "gene_levels"),
        Field("steadiness", "depth_weights", decode=partial(np.asarray, dtype=np.float32)),
    ),
)

_CENTROIDS_SCHEMA = Schema(
    Centroids,
    (
        Field("sizes", "class_sizes"),
        Field("centroids", "means"),
        Field("noise", "noise_variances"),
        Field("weights", "gene_weights"),
    ),
)

_CALIBRATION_SCHEMA = Schema(
    Calibration,
    (
        Field("reach", "held_out_means"),
        Field("blur", "excess_covariance"),
        Field("distances", "typical_distances"),
        Field("spread", "log_distance_deviation"),
    ),
)


def convert_usage_centroids(stored: Record) -> NearestCentroidClassifier:
    """Return the classifier of format 1 or 2. It gives the classes that it gave then, and rejects no sample.

    "centres" are each class's mean direction of the scaled usage, or infinite for an empty class. "sizes" are the
    scales of the components. The sizes of the classes were not stored, so each counts as 1.
    """
    centers = np.asarray(stored["centres"], float)
    n_classes, n_components = centers.shape
    is_present = np.isfinite(centers).all(axis=1)
    centers = np.where(is_present[:, None], centers, 0)
    # The variance of unit vectors is 1 minus the squared length of their mean.
    variance = max(float(np.mean(1 - np.vecdot(centers, centers)[is_present])), _MIN_DIRECTION_VARIANCE)
    centroids = Centroids(
        class_sizes=is_present.astype(int),
        means=centers,
        noise_variances=np.full(n_components, variance / max(n_components - 1, 1)),
        gene_weights=np.ones(n_components),
        config=ClassifierConfig(),
    )
    return NearestCentroidClassifier.from_state(
        genes=np.empty(0, int),
        normalizer=Normalizer(0.0, np.zeros(n_components), np.zeros(n_components)),
        centroids=centroids,
        calibration=Calibration.from_independent_noise(n_classes, log_distance_deviation=np.inf),
        usage_scales=np.asarray(stored["sizes"], float),
    )


def encode_classifier(classifier: NearestCentroidClassifier) -> dict[str, Any]:
    """Return the entry of a stored model that holds `classifier`."""
    centroids = classifier.centroids_
    if not classifier.has_gene_features:
        centers = np.where(centroids.class_sizes[:, None] > 0, centroids.means, np.inf)
        return {USAGE_CENTROIDS_KEY: {"sizes": classifier.usage_scales_, "centres": centers}}
    stored = {"genes": classifier.genes_, "logarithm": _NORMALIZER_SCHEMA.encode(classifier.normalizer_)}
    stored |= _CENTROIDS_SCHEMA.encode(centroids)
    stored |= _CALIBRATION_SCHEMA.encode(classifier.calibration_)
    return {GENE_CENTROIDS_KEY: stored}


def decode_classifier(stored_model: Record) -> NearestCentroidClassifier:
    """Return the classifier of a stored model. Raises KeyError if it, or a part of it, is absent."""
    if GENE_CENTROIDS_KEY not in stored_model:
        return convert_usage_centroids(stored_model[USAGE_CENTROIDS_KEY])
    stored = stored_model[GENE_CENTROIDS_KEY]
    return NearestCentroidClassifier.from_state(
        genes=stored["genes"],
        normalizer=_NORMALIZER_SCHEMA.decode(stored["logarithm"]),
        centroids=_CENTROIDS_SCHEMA.decode(stored, config=ClassifierConfig()),
        calibration=_CALIBRATION_SCHEMA.decode(stored),
    )
