"""The fitted model: all that projection, markers, plots, the estimator, the report and R know of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._engine.jobs import Fit
from .._engine.matrix import Array, Chunk, Source
from .._engine.projection import Factors, fit_usage
from .._engine.solvers import make_solver
from .._engine.view import View
from .._engine.workers import limit_blas_threads
from .._preprocessing.batches.correction import BatchCorrection
from .._preprocessing.data import PreprocessedData
from .._preprocessing.preprocessor import Preprocessor
from .centroids import TINY
from .classifier import NearestCentroidClassifier
from .config import DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig
from .disclosure.audit import ModelAudit, audit_class_fit
from .disclosure.config import DEFAULT_DISCLOSURE_CONFIG, DisclosureConfig
from .disclosure.suppression import suppress_training_values
from .training_data import read_training_data


def compute_class_usage(usage: Array, classes: Array) -> Array:
    """Return the mean of row j of `usage` (n_components, n_samples) in class j, or 0 if that class is empty."""
    means = np.zeros(len(usage))
    for index, row in enumerate(usage):
        if np.any(classes == index):
            means[index] = row[classes == index].mean(dtype=float)
    return means


@dataclass(frozen=True)
class Model:
    """Preprocessed values ≈ usage @ mixing @ parts + offset, over the genes that the fit used."""

    preprocessor: Preprocessor
    gene_names: Array
    parts: Array
    """(n_components, n_parts, n_genes). There is one part, unless genes were split into positive and negative ones."""
    offset: Array | None
    """(n_parts, n_genes)."""
    mixing: Array | None
    solver: str
    solver_options: Mapping[str, float]
    mean_usage: Array
    class_usage: Array
    classifier: NearestCentroidClassifier | None = None
    """None for gene programs, and for the `NMF` estimator."""
    correction: BatchCorrection | None = None
    """Of the `required_genes`."""
    evidence: str | None = None
    """The grade of the classes: "clear", "weak" or "none". None if they were not graded, or an old file lacks it."""
    audit: ModelAudit | None = None
    """What a model file must leave out. None in a model file, and in a result of an earlier release."""
    has_background: bool | None = None
    """True if the last component is not a program, but what is left of a cell without any."""

    @classmethod
    def from_fit(
        cls, data: PreprocessedData, fit: Fit, classes: Array, solver_options: Mapping[str, float] | None
    ) -> Self:
        """Return the model of a `fit` of `data.view`, without a classifier. `classes` are the fitted samples'."""
        preprocessor = data.preprocessor
        part_indices, genes = np.divmod(data.view.features[fit.feature_indices], len(preprocessor.genes_))
        used_genes, gene_indices = np.unique(genes, return_inverse=True)

        def group_by_gene(feature_values: Array) -> Array:
            shape = (len(feature_values), preprocessor.n_parts, len(used_genes))
            gene_values = np.zeros(shape, feature_values.dtype)
            gene_values[:, part_indices, gene_indices] = feature_values
            return gene_values

        return cls(
            preprocessor=preprocessor.select_genes(used_genes),
            gene_names=np.asarray(data.dataset.gene_names, object)[preprocessor.genes_[used_genes]],
            parts=group_by_gene(fit.loadings),
            offset=None if fit.offset is None else group_by_gene(fit.offset[None])[0],
            mixing=fit.mixing,
            solver=data.view.solver,
            solver_options=solver_options or {},
            mean_usage=fit.usage.mean(axis=1, dtype=float),
            class_usage=compute_class_usage(fit.usage, classes),
        )

    def fit_classifier(
        self,
        data: PreprocessedData,
        classes: Array,
        usage: Array,
        evidence: str | None = None,
        config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
    ) -> Self:
        """Return a copy with a classifier, an audit, the grade `evidence`, and the batch correction of `data`.

        `classes` (n_samples,) and `usage` (n_components, n_samples) are those of the fitted samples.
        """
        columns = self.preprocessor.genes_
        with limit_blas_threads():
            training = read_training_data(data, classes, columns, self.loadings * self.class_usage, config)
            suppression = suppress_training_values(data, training, self.k)
            classifier = NearestCentroidClassifier(config).fit(
                suppression.values,
                training.classes,
                is_linear=training.is_linear,
                equalize_depth=training.equalize_depth,
                genes=training.genes,
                class_sizes=np.bincount(classes, minlength=self.k),
                overwrite_values=True,
                held_out_values=suppression.held_out_values,
            )
        # The audit reads the matrix itself, so the subsample is freed first.
        del training
        suppression = replace(suppression, values=np.empty((0, 0)), held_out_values=None)
        model = replace(self, classifier=classifier, evidence=evidence)
        audit = audit_class_fit(data, classes, usage, suppression, columns, model.select_audited_genes())
        model = replace(model, audit=audit)
        if data.batch_removal is None:
            return model
        correction = data.batch_removal.correction.select_genes(columns[model.required_genes])
        return replace(model, correction=correction)

    def get_classifier(self) -> NearestCentroidClassifier:
        """Return the classifier of a model of classes. Raises ValueError for any other model."""
        if self.classifier is None:
            raise ValueError("The model has no classifier. Call fit_classifier first.")
        return self.classifier

    @property
    def k(self) -> int:
        return len(self.parts)

    @property
    def loadings(self) -> Array:
        """(n_genes, n_components). They are signed if the values were."""
        return (self.parts[:, 0] - self.parts[:, 1:].sum(axis=1)).T

    @property
    def classifier_genes(self) -> Array:
        """The mask of the genes that the classifier reads."""
        mask = np.zeros(len(self.gene_names), bool)
        if self.classifier is not None:
            mask[self.classifier.genes_] = True
        return mask

    @property
    def required_genes(self) -> Array:
        """The mask of the genes that affect a new sample's usage or class."""
        return np.asarray((self.preprocessor.gene_weights_ > 0) | self.classifier_genes)

    def select_audited_genes(self, config: DisclosureConfig = DEFAULT_DISCLOSURE_CONFIG) -> Array:
        """Return the mask of the `required_genes`, and of the genes of highest loading, which set the norms."""
        magnitudes = np.abs(self.parts).max(axis=1)
        leading_count = min(config.n_leading_genes, magnitudes.shape[1])
        is_audited = self.required_genes
        is_audited[np.argpartition(-magnitudes, leading_count - 1, axis=1)[:, :leading_count]] = True
        return is_audited

    def rank_required_genes(self) -> Array:
        """Return the indices of the `required_genes`: the classifier's by importance, and then the rest by weight."""
        scores = self.preprocessor.gene_weights_ * TINY
        if self.classifier_genes.any():
            scores[self.classifier_genes] += self.get_classifier().centroids_.gene_importance + TINY
        return np.argsort(-scores, kind="stable")[: np.count_nonzero(self.required_genes)]

    def select_genes(self, gene_mask: Array) -> Self:
        """Return the model of the genes in `gene_mask`."""
        return replace(
            self,
            preprocessor=self.preprocessor.select_genes(gene_mask),
            gene_names=self.gene_names[gene_mask],
            parts=self.parts[:, :, gene_mask],
            offset=None if self.offset is None else self.offset[:, gene_mask],
            classifier=self.classifier and self.classifier.select_genes(gene_mask),
            correction=self.correction and self.correction.select_genes(gene_mask[self.required_genes]),
            audit=self.audit and self.audit.select_genes(gene_mask),
        )

    def compute_usage(
        self, source: Source, read: Callable[[Chunk], Chunk], samples: Array, has_missing: bool
    ) -> Array:
        """Return the usage of the rows in the mask `samples`, shape (n_components, n_samples).

        `read` turns a chunk of `source` into the model's features, multiplied by the gene weights.
        """
        weights = self.preprocessor.gene_weights_
        loadings = (self.parts * weights).reshape(self.k, -1)
        is_modelled = np.asarray(loadings.any(axis=0))
        offset = None
        if self.offset is not None:
            offset = (self.offset * weights).ravel()
            is_modelled |= offset > 0
        features = np.flatnonzero(is_modelled)
        if self.mixing is not None:
            loadings = self.mixing @ loadings
        factors = Factors(
            loadings[:, features].astype(self.parts.dtype),
            None if offset is None else offset[features],
            make_solver(self.solver, self.solver_options),
            self.mean_usage,
        )
        view = View(
            source,
            read,
            features,
            samples.astype(float),
            self.solver,
            self.preprocessor.unit_,
            self.preprocessor.highest_,
            bool(has_missing),
        )
        return fit_usage(view, factors)
