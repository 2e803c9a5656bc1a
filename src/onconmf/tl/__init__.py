"""Tools: functions that compute a result and write it into an AnnData."""

from ._associate import nmf_associate
from ._cluster import nmf_cluster, nmf_rank
from ._enrich import nmf_enrich
from ._markers import nmf_markers
from ._meta_programs import nmf_meta_programs
from ._nmf import nmf
from ._programs import nmf_programs
from ._project import nmf_project
from ._score import nmf_score
from ._survival import nmf_survival

__all__ = [
    "nmf",
    "nmf_associate",
    "nmf_cluster",
    "nmf_enrich",
    "nmf_markers",
    "nmf_meta_programs",
    "nmf_programs",
    "nmf_project",
    "nmf_rank",
    "nmf_score",
    "nmf_survival",
]
