"""The stage of `nmf_programs` that labels the programs."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import pandas as pd

from .._genes.labels import ProgramLabel, ProgramLabeller
from .._genes.marker_correlation import VariableGenes
from .._messages import Note, Text, WarningNote, truncate_names
from .._programs.base import ProgramEstimator
from .._programs.bulk.estimator import BulkConsensusNMF
from .._stages import StageRecord
from .._store.labels import name_new_programs
from .._store.results.programs import label_fitted_programs
from ._gene_sets import read_gene_sets
from ._program_choice import HOST_COMPARTMENTS

_BUNDLED_SOURCE = "bundled"
_BACKGROUND_LABEL = "background"


@dataclass(frozen=True)
class LabelStage:
    """A labeller with the source of its gene sets. It is built before the fit, so that a bad file costs no fit."""

    labeller: ProgramLabeller
    source: str
    """Either "bundled", or the source that `read_gene_sets` returns."""
    input_notes: tuple[Note, ...] = ()

    @classmethod
    def from_option(cls, gene_sets: Any, var: pd.DataFrame) -> Self:
        """Return the stage for the argument `gene_sets`. The bundled lists replace sets that are not measured."""
        if gene_sets is None:
            return cls(ProgramLabeller(var), _BUNDLED_SOURCE)
        sets, source = read_gene_sets(gene_sets)
        first_members = next(filter(None, sets.values()), None)
        if first_members is None:
            raise ValueError(Text("There are no genes in {@gene_sets}."))
        labeller = ProgramLabeller(var, sets)
        if labeller.tested_set_count:
            return cls(labeller, source)
        warning = WarningNote(
            "label_sets_unmeasured",
            "No set in {@gene_sets} has {min_genes} measured genes, so the bundled marker lists label the programs. "
            "The sets have {members:names}, and the data have {measured_genes:names}.",
            min_genes=labeller.config.min_set_size,
            members=truncate_names(first_members, 3),
            measured_genes=truncate_names(var.index, 3),
        )
        return cls(ProgramLabeller(var), _BUNDLED_SOURCE, (warning,))

    @property
    def record(self) -> StageRecord:
        labeller = self.labeller
        counts = {"n_sets": labeller.tested_set_count, "n_background": labeller.gene_count}
        return StageRecord("program_labels", {"source": self.source} | counts | asdict(labeller.config))

    def label_programs(self, estimator: ProgramEstimator) -> list[ProgramLabel]:
        """Return the label of each program of the fitted `estimator`."""
        variable_genes = None
        if isinstance(estimator, BulkConsensusNMF):
            variable_genes = VariableGenes(estimator.training_.points, estimator.training_.gene_indices)
        labels = label_fitted_programs(
            self.labeller, estimator.gene_scores_, estimator.is_average, variable_genes
        )
        for index in estimator.background_indices_:
            labels[index] = labels[index]._replace(label=labels[index].label or _BACKGROUND_LABEL)
        return labels

    def describe_compartments(self, program_labels: list[ProgramLabel]) -> list[Note]:
        """Return a note on the programs of a bulk fit that are not tumour, or on why that is unknown."""
        if not self.labeller.has_compartments:
            template = (
                "The programs have no compartments, since the features include no known marker genes. If they are "
                "expression probes, add a column 'symbol' to {#var}."
            )
            return [Note("no_compartments", template)]
        indices = [
            index for index, (_, compartment) in enumerate(program_labels) if compartment in HOST_COMPARTMENTS
        ]
        if not indices:
            return []
        template = (
            "By their top genes, these programs are stroma, immune cells or normal tissue: {programs:names}. If the "
            "tumour arises from such cells, as a leukemia or a sarcoma does, they can be the tumour itself."
        )
        names = truncate_names(name_new_programs(indices), len(indices))
        return [Note("non_tumour_programs", template, programs=names)]
