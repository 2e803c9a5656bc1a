"""The fitted model, and the classification of new samples with it.

`projection.project` is the pipeline. Its estimators are `NearestCentroidClassifier` and `PlatformAligner`.
"""

from .alignment import PlatformAligner
from .classifier import NearestCentroidClassifier
from .model import Model, compute_class_usage

__all__ = ["Model", "NearestCentroidClassifier", "PlatformAligner", "compute_class_usage"]
