"""What all results have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._classify import Model
from ..._engine.matrix import Array
from ..._messages import Note, Text, decode_notes, emit_notes
from ..._stages import StageRecord, decode_stages
from ..genes import locate_model_genes
from ..keys import Keys
from ..labels import as_categorical, find_majority_labels
from ..records import Record, RecordType, decode_value, read_record
from ..sample_matching import find_alias_rows
from .survey import StoredSurvey

FINDING_RECORDS = {
    "markers": RecordType("table of markers", "`tl.nmf_markers`", {"table", "scale"}),
    "enrichment": RecordType("table of gene sets", "`tl.nmf_enrich`", {"table"}),
    "associations": RecordType("table of associations", "`tl.nmf_associate`", {"table"}),
    "survival": RecordType(
        "survival analysis", "`tl.nmf_survival`", {"summary", "curves", "pairs", "time", "event", "df"}
    ),
}
"""The findings that can be derived from a result, by their attribute in `Keys`."""


@dataclass(frozen=True, eq=False)
class StoredResult(ABC):
    """A result in `adata`, read in place. Arrays follow the present samples and genes of `adata`."""

    adata: AnnData
    keys: Keys
    record: Record
    fit_assignments: Array | None
    """The id of each sample's fit and its class index there, shape (n_obs, 2). None if the slot was removed."""

    default_key: ClassVar[str]
    finding_records: ClassVar[Mapping[str, RecordType]] = FINDING_RECORDS

    # The record

    @property
    def k(self) -> int:
        """The number of classes or programs."""
        return len(self.record["class_names"])

    @cached_property
    def params(self) -> dict[str, Any]:
        """The options as they were applied."""
        # `anndata.concat` drops empty dicts.
        return {"solver_options": {}, **decode_value(self.record["params"])}

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes and warnings of the call."""
        return decode_notes(self.record["messages"])

    @property
    def stages(self) -> tuple[StageRecord, ...]:
        """What each stage of the call did, in order. Empty for a result of an earlier version."""
        return decode_stages(self.record.get("stages", "[]"))

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        """The fields of each estimator's configuration, by its class name. Empty for a result of an earlier version."""
        return dict(json.loads(self.record.get("config", "{}")))

    @property
    @abstractmethod
    def tool_name(self) -> str:
        """The name of the function in `tl` that wrote this result."""

    def _has_only_samples_of_fit(self) -> bool:
        """Return False if the samples' fit ids were removed, or if any sample comes from another fit."""
        if self.fit_assignments is None:
            return False
        fit_ids = self.fit_assignments[:, 0]
        return bool(np.all((fit_ids == self.record["id"]) | (fit_ids < 0)))

    # Findings

    def is_current(self, finding: str) -> bool:
        """Return whether `finding` is stored whole, and was derived from this fit and the present samples."""
        record = self.adata.uns.get(getattr(self.keys, finding), {})
        is_complete = self.finding_records[finding].required_entries <= set(record)
        return is_complete and record.get("id", 0) == self.record["id"] and self._has_samples_of(record)

    def get_finding(self, finding: str) -> Record:
        """Return the record of "markers", "enrichment", "associations" or "survival".

        Raises ValueError if it is absent or belongs to another fit, and emits a note if the samples have changed.
        """
        key = getattr(self.keys, finding)
        record_type = self.finding_records[finding]
        record = read_record(self.adata, key, record_type)
        if record.get("id", 0) != self.record["id"]:
            raise record_type.make_incomplete_error(key)
        if not self.is_current(finding):
            template = (
                "The {what} was made from other samples or classes than are here now. Run {maker} again."
            )
            emit_notes(Note("other_samples", template, what=record_type.description, maker=record_type.tool))
        return record

    @abstractmethod
    def _has_samples_of(self, finding_record: Record) -> bool:
        """Return whether the finding holds for the present samples."""


class Result(StoredResult):
    """Classes or programs: a usage for each sample and, unless they are projected, a model."""

    is_projection: ClassVar[bool]
    """Whether the classes or programs are those of a reference, which also holds the model."""
    supports_class_tests: ClassVar[bool]
    """Whether the samples fall into classes, which have markers and are compared in the tests."""

    # The nouns of tables, plots and messages.
    group: ClassVar[str]
    groups: ClassVar[str]
    component_noun: ClassVar[str]
    loading_noun: ClassVar[str]
    factors_noun: ClassVar[str]

    @property
    def member(self) -> str:
        """The noun for a row of `adata`."""
        return "sample"

    @property
    def survey(self) -> StoredSurvey | None:
        """The survey of the same values that existed at the time of the fit, if any."""
        return None

    @property
    def modalities(self) -> Mapping[str, Result]:
        """The result of each modality of a MuData. Empty for an AnnData."""
        return {}

    # Samples

    @property
    @abstractmethod
    def classes(self) -> Array:
        """Each sample's class or main program as a column index of `usage`, or -1, shape (n_obs,)."""

    @property
    @abstractmethod
    def usage(self) -> Array:
        """The usage, shape (n_obs, k). It is zero for samples that were not fitted."""

    @property
    @abstractmethod
    def is_stable(self) -> Array:
        """False for a component that is marked as unstable, shape (k,)."""

    @property
    def has_usage_shares(self) -> bool:
        """Whether the components' fractions of a row's total usage are informative."""
        return self.k > 1

    @cached_property
    def is_alias(self) -> Array:
        """Whether a row of a MuData is another barcode of an earlier row's sample, shape (n_obs,). Its class is -1."""
        return find_alias_rows(self.adata)

    @property
    def class_sizes(self) -> Array:
        """The number of samples in each class, shape (k,)."""
        return np.bincount(self.classes[self.classes >= 0], minlength=self.k)

    @property
    def names(self) -> list[str]:
        """The present name of each class or program, by index."""
        return self._names_in_obs

    def to_categorical(self, class_indices: Array) -> pd.Categorical:
        """Return the present name of each class index, missing for -1."""
        return as_categorical(class_indices, self.names)

    def get_measure(self, name: str) -> Array | None:
        """Return each sample's "confidence", "silhouette", "core" or "distance", or None if `obs` lacks it."""
        column = self.adata.obs.get(getattr(self.keys, name))
        if column is None:
            return None
        values = column.to_numpy(float, na_value=np.nan)
        return values == 1 if name == "core" else values

    @cached_property
    def _obs_labels(self) -> tuple[Array, list[str]]:
        """The code of each sample's label in `obs`, or -1, and the distinct labels."""
        codes, labels = pd.factorize(self.adata.obs[self.keys.classes])
        return codes, list(map(str, labels))

    @cached_property
    def _names_in_obs(self) -> list[str]:
        """The majority label of each class in `obs`. A class without samples keeps its stored name."""
        labels: dict[int, str] = {}
        if self.fit_assignments is not None and self.keys.classes in self.adata.obs:
            fit_ids, class_indices = self.fit_assignments.T
            class_indices = np.where(fit_ids == self.record["id"], class_indices, -1)
            labels = find_majority_labels(class_indices, *self._obs_labels, self.k)
        if len(set(labels.values())) < len(labels):
            raise self._make_regrouped_error()
        if 0 < len(labels) < self.k:
            labels = self._read_category_names(labels) or labels
        return [
            labels.get(index, f"unnamed {stored_name}" if stored_name in labels.values() else stored_name)
            for index, stored_name in enumerate(map(str, self.record["class_names"]))
        ]

    def _read_category_names(self, labels: dict[int, str]) -> dict[int, str]:
        """Return the categories in `obs` by index, or {} unless they agree with the samples' `labels` and are in order.

        A minor program is no sample's main one, so only its category has its name.
        """
        categories = list(map(str, getattr(self.adata.obs[self.keys.classes].dtype, "categories", ())))
        stored_names = list(map(str, self.record["class_names"]))
        if len(categories) != self.k or any(categories[index] != label for index, label in labels.items()):
            return {}
        is_reordered = any(
            name != stored and name in stored_names
            for name, stored in zip(categories, stored_names, strict=True)
        )
        return {} if is_reordered else dict(enumerate(categories))

    def _make_regrouped_error(self) -> ValueError:
        template = (
            "The classes in {name:column} were merged or split, and no longer point at the factors. You may rename "
            "each of them, but put a grouping of your own in another column."
        )
        return ValueError(Text(template, name=self.keys.classes))

    # Genes. All but `is_model_file` and `has_model` raise ValueError where there is no model.

    @property
    def is_model_file(self) -> bool:
        """Whether the result is that of a file from `write_model`, which has no samples."""
        return not self.adata.n_obs and not self.record["shape"][0]

    @property
    def has_model(self) -> bool:
        """False for a projection, and for a MuData, whose modalities each have a model."""
        return not (self.is_projection or self.modalities)

    @property
    @abstractmethod
    def model(self) -> Model:
        """The fitted model."""

    @property
    @abstractmethod
    def loadings(self) -> Array:
        """The loadings of classes or the gene scores of programs, shape (n_vars, k)."""

    @abstractmethod
    def rank_genes(self, gene_count: int | None) -> Array:
        """Return the columns of each component's leading genes, best first, shape (at most gene_count, k)."""

    @cached_property
    def gene_columns(self) -> Array:
        """The column of each of the model's genes in `adata`, or -1, shape (n_model_genes,)."""
        if self.record["format"] == 1:
            # The model of format 1 is built from the present columns when it is read.
            return self.model.preprocessor.genes_
        return locate_model_genes(self.model.gene_names, self.adata.var, self.keys.index)

    @property
    def gene_names(self) -> Array:
        """The present name of each of the model's genes, or its stored name if `adata` lacks it."""
        present_names = np.append(self.adata.var_names, "")[self.gene_columns]
        return np.where(self.gene_columns >= 0, present_names, self.model.gene_names)

    @property
    def is_gene_used(self) -> Array:
        """Whether each gene of `adata` is in the model, shape (n_vars,)."""
        return np.isin(np.arange(self.adata.n_vars), self.gene_columns)
