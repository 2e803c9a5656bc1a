"""Results that give each cell a usage of gene programs: a fit, or a projection on a reference."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._classify import Model
from ..._engine.matrix import Array
from ..._genes import get_gene_labels
from ..._genes.labels import UNKNOWN_LABEL, ProgramLabel, ProgramLabeller, label_gene_lists
from ..._genes.marker_correlation import VariableGenes
from ..._messages import Text
from ..._programs.base import rank_genes
from ..._programs.usage import find_rows_with_usage
from ..keys import PROGRAMS_KEY, Keys
from ..labels import to_indices
from ..records import Record, RecordType, read_record
from ..schema import decode_model
from .base import Result
from .meta_programs import PatientPrograms
from .program_values import ProgramValueResult
from .signatures import build_signature_table, select_signature_genes

PROGRAMS_KIND = "programs"
"""The entry "kind" of a fit of programs, and of its projections."""
TOP_GENE_COUNT = 50
"""The number of genes of each program in the entry "top_genes"."""

PROGRAM_RECORD = RecordType("set of programs", Text("{#nmf_programs}"), {"kind"})
_INHERITED_ENTRIES = ("n_programs", "stability", "stable", "active_above")
_REQUIRED_ENTRIES = {"id", "params", "messages", "shape", "class_names", "top_genes", *_INHERITED_ENTRIES}


def build_top_gene_table(var: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """Return the labels of the genes in `rows` (n_top_genes, k), in columns "0", "1" and so on."""
    return pd.DataFrame(np.asarray(get_gene_labels(var), object)[rows]).rename(columns=str)


def label_fitted_programs(
    labeller: ProgramLabeller, scores: Array, is_average: bool, variable_genes: VariableGenes | None = None
) -> list[ProgramLabel]:
    """Return each program's label from `scores` (n_genes, k). The average cell has none."""
    return [UNKNOWN_LABEL] if is_average else labeller.label_scores(scores, variable_genes)


def encode_program_labels(program_labels: list[ProgramLabel]) -> dict[str, Array]:
    """Return the optional entries "labels" and "compartments" of a record, each of shape (k,)."""
    return {
        "labels": np.array([entry.label for entry in program_labels], object),
        "compartments": np.array([entry.compartment for entry in program_labels], object),
    }


class ProgramUsageResult(Result, ProgramValueResult):
    """The usage of gene programs. A cell's class is its main program, and the loadings are the genes' scores."""

    supports_class_tests: ClassVar[bool] = False
    default_key: ClassVar[str] = PROGRAMS_KEY
    group: ClassVar[str] = "program"
    groups: ClassVar[str] = "programs"
    component_noun: ClassVar[str] = "program"
    loading_noun: ClassVar[str] = "score"
    factors_noun: ClassVar[str] = "programs"
    record_type: ClassVar[RecordType] = PROGRAM_RECORD

    @property
    def observations(self) -> str:
        """What the programs were fitted to: "cells", or bulk "samples"."""
        return str(self.record.get("observations", "cells"))

    @property
    def member(self) -> str:
        return self.observations.removesuffix("s")

    @property
    def is_recurrent(self) -> bool:
        """Whether these are meta-programs, whose usage leaves a background."""
        return bool(self.record.get("recurrent", False))

    @property
    def is_average(self) -> bool:
        """Whether the only program is the average cell, whose scores are all 0."""
        return self.k == 1 and not self.is_recurrent

    @property
    def has_usage_shares(self) -> bool:
        return self.k > 1 and not self.is_recurrent

    @cached_property
    def patient_programs(self) -> PatientPrograms:
        """Raises ValueError unless this is a fit of meta-programs."""
        return PatientPrograms.from_record(self.record, self.keys.record)

    @property
    def has_patient_programs(self) -> bool:
        return "patient_programs" in self.record

    @property
    def stability(self) -> Array:
        """The fraction of the fit's runs that found each program, shape (k,)."""
        return np.asarray(self.record["stability"], float)

    @property
    def is_stable(self) -> Array:
        return np.asarray(self.record["stable"], bool)

    @cached_property
    def classes(self) -> Array:
        if self.fit_assignments is None or not self._has_only_samples_of_fit():
            raise self._make_incomplete_error()
        return self.fit_assignments[:, 1]

    @cached_property
    def usage(self) -> Array:
        if not self._has_only_samples_of_fit():
            raise self._make_incomplete_error()
        return self._read_matrix(self.adata.obsm, self.keys.usage)

    @cached_property
    def has_usage(self) -> Array:
        """False for a row that was not fitted, shape (n_obs,). A fitted cell may use none of the meta-programs."""
        background_usage = self.get_measure("background") if self.is_recurrent else None
        if self.is_recurrent and background_usage is None:
            return np.ones(self.adata.n_obs, bool)
        return find_rows_with_usage(self.usage, background_usage)

    @cached_property
    def tested_values(self) -> Array:
        return np.where(self.has_usage[:, None], self.usage, np.nan)

    @cached_property
    def is_active(self) -> Array:
        """Whether each cell's usage exceeds the fit's threshold for the program, shape (n_obs, k)."""
        return np.asarray(self.usage > self.record["active_above"])

    @property
    def scores(self) -> Array:
        """Each gene's score in each program, shape (n_vars, k)."""
        return self.loadings

    @property
    @abstractmethod
    def expression(self) -> Array:
        """Each gene's fraction of each program's counts, shape (n_vars, k)."""

    @property
    @abstractmethod
    def rank_table(self) -> pd.DataFrame:
        """A copy of the stability at each number of programs that was tried."""

    def rank_genes(self, gene_count: int | None) -> Array:
        """Rank all genes of `adata` by their scores."""
        return rank_genes(self.expression if self.is_average else self.scores, gene_count)

    @property
    def top_genes(self) -> pd.DataFrame:
        """The labels of each program's top genes in the fit, in columns "0", "1" and so on."""
        return self.record["top_genes"]

    @property
    def has_all_scores(self) -> bool:
        """Return False for a model file and a projection, and if genes were dropped or added since the fit."""
        return self.keys.loadings in self.adata.varm and self.adata.n_vars == self.record["shape"][1]

    @property
    def labels(self) -> list[str]:
        """What each program's top genes mark, such as "fibroblasts", or ""."""
        return [entry.label for entry in self.program_labels]

    @property
    def compartments(self) -> list[str]:
        """Each program's entry of `COMPARTMENTS`, or "" if the genes are not recognised."""
        return [entry.compartment for entry in self.program_labels]

    @cached_property
    def program_labels(self) -> list[ProgramLabel]:
        """The stored labels. They are computed if an earlier release stored none, or if the fit recognised no gene."""
        labels, compartments = (
            list(map(str, self.record.get(name, ()))) for name in ("labels", "compartments")
        )
        # Symbols may have been added to `var` since the fit.
        is_final = any(labels + compartments) or not self.has_all_scores
        if len(labels) == len(compartments) == self.k and is_final:
            return list(map(ProgramLabel, labels, compartments, strict=True))
        return self._compute_program_labels()

    def _compute_program_labels(self) -> list[ProgramLabel]:
        if self.is_average:
            # The top genes of the average cell are the most expressed ones, and mark nothing.
            return [UNKNOWN_LABEL]
        return label_gene_lists(self.top_genes[str(index)] for index in range(self.k))

    def build_signatures(self, gene_count: int) -> pd.DataFrame:
        """Return the table of `build_signature_table` for the top `gene_count` genes of each program.

        If `has_all_scores`, a further column `row` has each gene's row in `var`. Otherwise the stored table is used.
        """
        if self.has_all_scores:
            top_rows = self.rank_genes(gene_count)
            rows, weights = select_signature_genes(top_rows, self.scores, self.observations == "samples")
            return build_signature_table(self.adata.var, rows, weights).assign(row=rows.T.ravel())
        table = self.record.get("signatures")
        if table is None:
            # Earlier releases stored no weights.
            table = self.top_genes.melt(var_name="program", value_name="gene").astype({"program": int})
            table["weight"] = (table["gene"] != "").astype(float)
        if gene_count < TOP_GENE_COUNT:
            table = table[table.groupby([table["program"], np.sign(table["weight"])]).cumcount() < gene_count]
        return table.astype({"gene": object}).reset_index(drop=True)

    @property
    def inherited_entries(self) -> dict[str, Any]:
        """Copies of the entries that a projection and a model file take from this record."""
        entries = {name: copy(self.record[name]) for name in _INHERITED_ENTRIES}
        entries["observations"] = self.observations
        if self.is_recurrent:
            entries["recurrent"] = True
        entries["signatures"] = self.build_signatures(TOP_GENE_COUNT)[["program", "gene", "weight"]]
        entries |= encode_program_labels(self.program_labels)
        return entries | {"class_names": np.array(self.names, object), "top_genes": self.top_genes.copy()}

    def _make_incomplete_error(self) -> ValueError:
        return self.record_type.make_incomplete_error(self.keys.record)

    def _read_matrix(self, slots: Any, name: str) -> Array:
        """Return `slots[name]` with 0 for NaN, which added cells and genes hold. It is copied only if it has any."""
        if name not in slots or slots[name].shape[1] != self.k:
            raise self._make_incomplete_error()
        values = np.asarray(slots[name])
        return np.nan_to_num(values) if np.isnan(values.sum()) else values


class ProgramResult(ProgramUsageResult):
    """Gene programs that were fitted on these cells. A model file holds one too."""

    is_projection: ClassVar[bool] = False

    @property
    def tool_name(self) -> str:
        return "nmf_meta_programs" if self.is_recurrent else "nmf_programs"

    @cached_property
    def model(self) -> Model:
        try:
            return decode_model(self.record)
        except (KeyError, TypeError) as error:
            raise self._make_incomplete_error() from error

    @cached_property
    def loadings(self) -> Array:
        return self._read_matrix(self.adata.varm, self.keys.loadings)

    @property
    def expression(self) -> Array:
        return self._read_matrix(self.adata.varm, self.keys.expression)

    @property
    def rank_table(self) -> pd.DataFrame:
        if self.is_model_file:
            raise ValueError(
                "A model file does not hold the numbers of programs that were tried. Pass the fitted object."
            )
        if self.is_recurrent:
            raise ValueError(
                "The number of meta-programs follows from a test, so no other numbers were tried. Each patient's "
                "programs are in `get.patient_programs`."
            )
        return self.record["survey"].reset_index(drop=True).copy()

    @cached_property
    def top_genes(self) -> pd.DataFrame:
        """The genes have their present labels, unless some were dropped since the fit."""
        if self.has_all_scores:
            return build_top_gene_table(self.adata.var, self.rank_genes(TOP_GENE_COUNT))
        return super().top_genes

    def _compute_program_labels(self) -> list[ProgramLabel]:
        if self.has_all_scores:
            return label_fitted_programs(ProgramLabeller(self.adata.var), self.scores, self.is_average)
        return super()._compute_program_labels()


class ProgramProjectionResult(ProgramUsageResult):
    """The usage of a reference's programs in new cells. Of the genes, it has only the labels in `top_genes`."""

    is_projection: ClassVar[bool] = True
    record_type: ClassVar[RecordType] = replace(PROGRAM_RECORD, tool=Text("{#nmf_project}"))

    @property
    def tool_name(self) -> str:
        return "nmf_project"

    @property
    def model(self) -> Model:
        raise self._make_projection_error()

    @property
    def loadings(self) -> Array:
        raise self._make_projection_error()

    @property
    def expression(self) -> Array:
        raise self._make_projection_error()

    @property
    def rank_table(self) -> pd.DataFrame:
        raise self._make_projection_error()

    def get_finding(self, finding: str) -> Record:
        if finding == "enrichment":
            raise self._make_projection_error()
        return super().get_finding(finding)

    def _make_projection_error(self) -> ValueError:
        template = (
            "The result {key!r} is a projection, which has only the usage. Ask the reference for the "
            "programs' genes and gene sets."
        )
        return ValueError(Text(template, key=self.keys.record))


def load_program_result(adata: AnnData, keys: Keys, allow_empty: bool = False) -> ProgramUsageResult:
    """Return the programs under `keys`. A record with the entry "overlap" is that of a projection.

    A fit that found no meta-programs raises a ValueError, unless `allow_empty`.
    """
    record = read_record(adata, keys.record, PROGRAM_RECORD)
    if record["kind"] != PROGRAMS_KIND:
        template = (
            "The result {key!r} holds classes, not gene programs. Run {tool}, or pass the key that it used."
        )
        raise ValueError(Text(template, key=keys.record, tool=PROGRAM_RECORD.tool))
    if not set(record) >= _REQUIRED_ENTRIES:
        raise PROGRAM_RECORD.make_incomplete_error(keys.record)
    if not (record["n_programs"] or allow_empty):
        template = "The result {key!r} has no meta-programs, since no program recurs among the patients."
        raise ValueError(Text(template, key=keys.record))
    result_type = ProgramProjectionResult if "overlap" in record else ProgramResult
    assignments = adata.obsm.get(keys.fitted)
    return result_type(adata, keys, record, None if assignments is None else to_indices(assignments))
