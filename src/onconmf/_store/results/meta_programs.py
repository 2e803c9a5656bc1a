"""What a fit of meta-programs knows of its patients, and of each patient's own programs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ..._engine.matrix import Array
from ..._messages import Text
from ..records import Record

PATIENT_ENTRIES = frozenset({"has_program", "left_out", "patient_programs", "patient_program_genes"})
"""A model file and a projection lack these."""


@dataclass(frozen=True, eq=False)
class PatientPrograms:
    """The entries of `build_meta_program_entries`. They describe the fit, whatever cells were dropped since."""

    record: Record

    @classmethod
    def from_record(cls, record: Record, key: str) -> PatientPrograms:
        """Raise a ValueError unless `record` is that of a fit of meta-programs."""
        if not set(record) >= PATIENT_ENTRIES:
            template = (
                "The result {key!r} does not hold each patient's programs. Only the object that was given to "
                "{#nmf_meta_programs} does."
            )
            raise ValueError(Text(template, key=key))
        return cls(record)

    @property
    def patients(self) -> pd.Index:
        """The names of the patients that were fitted."""
        return pd.Index(self.record["has_program"].index.astype(str))

    @property
    def left_out(self) -> list[str]:
        """The names of the patients that had too few cells."""
        return list(map(str, self.record["left_out"]))

    @property
    def has_program(self) -> Array:
        """Whether each of `patients` has each meta-program, shape (n_patients, k)."""
        return np.asarray(self.record["has_program"], bool)

    @property
    def table(self) -> pd.DataFrame:
        """A copy of the stored table, with a row for each program of each patient."""
        table = self.record["patient_programs"].reset_index(drop=True)
        return table.astype({"patient": str, "meta_program": int, "label": str})

    @cached_property
    def gene_lists(self) -> list[list[str]]:
        """The markers of each row of `table`, the best first."""
        gene_lists: list[list[str]] = [[] for _ in range(len(self.record["patient_programs"]))]
        genes = self.record["patient_program_genes"]
        for row, gene in zip(genes["row"].astype(int), genes["gene"].astype(str), strict=True):
            gene_lists[row].append(gene)
        return gene_lists

    def compute_overlaps(self) -> sparse.csr_array:
        """Return the Jaccard index of the markers of each pair of rows of `table`, shape (n_rows, n_rows)."""
        genes = self.record["patient_program_genes"].drop_duplicates()
        columns, distinct_genes = pd.factorize(genes["gene"])
        shape = len(self.record["patient_programs"]), len(distinct_genes)
        markers = sparse.csr_array(
            (np.ones(len(genes), np.float32), (genes["row"].to_numpy(int), columns)), shape
        )
        sizes = markers.sum(axis=1)
        overlaps = (markers @ markers.T).tocoo()
        overlaps.data /= sizes[overlaps.row] + sizes[overlaps.col] - overlaps.data
        return overlaps.tocsr()
