"""These functions draw the results that are stored in an AnnData.

With `show=False`, each returns its matplotlib Axes, or a dict of them, whose `.figure` you can change and save.
"""

from ._associations import associations
from ._consensus import consensus, silhouette
from ._enrichment import enrichment
from ._factors import loadings, usage
from ._hazards import hazard_ratios
from ._markers import markers, overview
from ._program_overlap import program_overlap
from ._programs import program_usage, programs
from ._ranks import rank_flow, rank_survey
from ._scores import scores
from ._survival import survival

__all__ = [
    "associations",
    "consensus",
    "enrichment",
    "hazard_ratios",
    "loadings",
    "markers",
    "overview",
    "program_overlap",
    "program_usage",
    "programs",
    "rank_flow",
    "rank_survey",
    "scores",
    "silhouette",
    "survival",
    "usage",
]
