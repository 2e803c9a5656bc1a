"""These functions return results as tidy pandas tables. Each table is a copy, which you may change."""

from ._findings import associations, enrichment, markers, survival, validation
from ._programs import patient_programs, program_genes, programs
from ._results import classes, data_types, metagenes, rank_classes, ranks
from ._scores import scores

__all__ = [
    "associations",
    "classes",
    "data_types",
    "enrichment",
    "markers",
    "metagenes",
    "patient_programs",
    "program_genes",
    "programs",
    "rank_classes",
    "ranks",
    "scores",
    "survival",
    "validation",
]
