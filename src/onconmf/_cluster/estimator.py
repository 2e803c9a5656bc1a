"""`ConsensusClustering`: from preprocessed data to graded classes and their factors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._engine.matrix import Array
from .._engine.options import Options
from .._engine.restarts import count_stages
from .._engine.workers import limit_blas_threads, start_workers
from .._messages import Note, WarningNote
from .._preprocessing.components import ComponentConfig
from .._preprocessing.data import PreprocessedData
from .._preprocessing.sex_detection import DEFAULT_SEX_DETECTION_CONFIG
from .._preprocessing.split_support import DEFAULT_SPLIT_SUPPORT_CONFIG
from .._stages import StageRecord
from .clustering import Clustering
from .config import DEFAULT_CONSENSUS_CONFIG, ConsensusConfig
from .ensemble import Ensemble, record_ensemble
from .evidence import Evidence
from .metagenes import fit_metagenes
from .rank import RankFitter, Survey, select_rank
from .restarts import Restarts
from .runs import RunInputs
from .sample_pool import SamplePool, screen_pool
from .separation import describe_separation_test


@dataclass
class ConsensusClustering:
    """Classes of samples as the consensus of many factorisations (Brunet et al. 2004).

    Parameters
    ----------
    options
        The number of runs, the seed, and the options of the solver.
    method
        "ensemble", the name of a paper's method, or None for restarts of a named solver.
    balance
        Whether the ensemble keeps outliers from shaping the classes.
    n_threads, client
        The threads, or the Dask client, that fit the runs. They change no result.
    nuisance_genes
        The dataset columns of control probes and sex-determined genes. Classes that rest on them are not clear.
    requires_gaps
        Whether classes are clear only if gaps separate them. Set it if the genes were selected for following some
        components: NMF prefers skewed ones, along which even a gradient rejects the separation test's Gaussian null.

    Attributes
    ----------
    data_
        The fitted data, with outliers down-weighted and, after an ensemble's `fit`, gene weights.
    clustering_
        The classes and their factors. After `fit_survey`, those of the best rank tried, with no factors in an ensemble.
    survey_
        The survey of ranks, or None if k was given.
    notes_, stages_
        The notes for the user, and the record of each stage.
    configs_
        The frozen configurations of the stages that ran.
    """

    options: Options
    method: str | None
    balance: bool = False
    n_threads: int = 1
    client: Any = None
    config: ConsensusConfig = DEFAULT_CONSENSUS_CONFIG
    nuisance_genes: Array = field(default_factory=lambda: np.empty(0, int), repr=False)
    requires_gaps: bool = False

    data_: PreprocessedData = field(init=False, repr=False)
    clustering_: Clustering = field(init=False, repr=False)
    survey_: Survey | None = field(init=False, repr=False)
    notes_: tuple[Note, ...] = field(init=False, repr=False)
    stages_: tuple[StageRecord, ...] = field(init=False, repr=False)
    configs_: tuple[Any, ...] = field(init=False, repr=False)

    @property
    def is_ensemble(self) -> bool:
        return self.method == "ensemble"

    def needs_log_features(self, k: int | None) -> bool:
        """Return whether a fit at `k` reads `data.log_features`.

        A named solver at a given `k` does not, since grading its classes would take longer than its runs.
        """
        return self.is_ensemble or k is None or (self.method is not None and self._can_grade(k))

    def fit(
        self,
        data: PreprocessedData,
        k: int | None = None,
        *,
        ranks: Sequence[int] | None = None,
        patients: Array | None = None,
        reference_classes: Array | None = None,
    ) -> Self:
        """Find `k` classes or, if it is None, choose k from `ranks` or by a search.

        `patients` has each sample's patient, or -1. With a given k, the classes are numbered to match
        `reference_classes`, which are of the fitted samples.
        """
        with limit_blas_threads():
            pool, evidence = self._collect_evidence(data, k, patients)
            rank_count = self._count_expected_ranks(ranks) if k is None else 1
            with self._start_runs(pool, evidence, rank_count) as fit_ranks:
                if k is None:
                    self._select_rank(fit_ranks, evidence, ranks)
                    self._merge_classes_if_unsupported(fit_ranks)
                else:
                    self._cluster_at_rank(fit_ranks, evidence, k, reference_classes)
            del pool, evidence, fit_ranks  # Frees their memory before the metagenes are fitted.
            self._fit_metagenes()
        return self

    def fit_survey(
        self, data: PreprocessedData, ranks: Sequence[int] | None = None, *, patients: Array | None = None
    ) -> Self:
        """Survey the `ranks` as `fit` does without `k`, but fit no metagenes."""
        with limit_blas_threads():
            pool, evidence = self._collect_evidence(data, None, patients)
            with self._start_runs(pool, evidence, self._count_expected_ranks(ranks)) as fit_ranks:
                self._select_rank(fit_ranks, evidence, ranks)
        return self

    def _can_grade(self, k: int) -> bool:
        return k > 1 and self.options.n_runs > 1

    def _count_expected_ranks(self, ranks: Sequence[int] | None) -> int:
        return len(ranks) if ranks else 1 + self.config.max_ranks_without_improvement

    def _collect_evidence(
        self, data: PreprocessedData, k: int | None, patients: Array | None
    ) -> tuple[SamplePool | None, Evidence | None]:
        """Reset the learnt attributes, and find the replicates, outliers and structure if the runs or grade need them.

        Return the ensemble's sample pool and the result of the structure test. Each is None if it is not needed.
        """
        if patients is not None:
            # Samples without an ID may be of one patient, so a model file counts them as one. As evidence, each counts.
            is_unnamed = patients < 0
            data = replace(
                data, patients=np.where(is_unnamed, len(patients), patients), has_named_patients=True
            )
            patients = np.where(is_unnamed, len(patients) + np.arange(len(patients)), patients)
        self.data_ = data
        self.survey_ = None
        self.notes_ = ()
        self.stages_ = ()
        self.configs_ = ()
        if not self.needs_log_features(k):
            return None, None
        screening = screen_pool(
            data, patients, self.is_ensemble and self.balance, self.options.rng, self.config
        )
        evidence = Evidence.from_screening(screening, self.nuisance_genes, self.options.rng, self.config)
        evidence = replace(evidence, requires_gaps=self.requires_gaps)
        self.data_ = replace(
            data,
            view=replace(data.view, weights=screening.weights),
            patients=data.patients if data.has_named_patients else screening.patients,
        )
        self.notes_ = screening.notes
        self.stages_ = (*screening.stages, evidence.structure.stage)
        self.configs_ = (
            self.config,
            evidence.structure.config,
            ComponentConfig(),
            DEFAULT_SPLIT_SUPPORT_CONFIG,
        )
        if self.is_ensemble:
            self.configs_ += (DEFAULT_SEX_DETECTION_CONFIG,)
        pool = screening.pool if self.is_ensemble else None
        return pool, evidence

    @contextmanager
    def _start_runs(
        self, pool: SamplePool | None, evidence: Evidence | None, rank_count: int
    ) -> Iterator[RankFitter]:
        """Yield a function that returns the consensus at some ranks. `rank_count` sizes the progress bar."""
        data = self.data_
        run_count = rank_count * self.options.n_runs
        if pool is None:
            with start_workers(
                data.view, self.n_threads, self.client, run_count * count_stages(self.options)
            ) as workers:
                yield Restarts(data, self.options, workers).fit_ranks
            return
        assert evidence is not None
        inputs = RunInputs(pool, self.options, self.config)
        with start_workers(inputs, self.n_threads, self.client, run_count) as workers:
            yield Ensemble(data, inputs, evidence, workers).fit_ranks

    def _record_runs(self, clustering: Clustering) -> None:
        features = self.data_.log_features
        if self.is_ensemble and features is not None and clustering.k > 1:
            self.stages_ += (record_ensemble(clustering, features, self.options, self.config),)

    def _cluster_at_rank(
        self, fit_ranks: RankFitter, evidence: Evidence | None, k: int, reference_classes: Array | None
    ) -> None:
        """Set `clustering_` to the consensus at the given `k`, graded if possible."""
        [clustering] = fit_ranks([k])
        self._record_runs(clustering)
        if evidence is not None and self._can_grade(k):
            clustering = evidence.add_grade(clustering)
            self._record_grade(evidence, str(clustering.evidence))
            if clustering.evidence == "none":
                template = "{reason} They were divided into {k} all the same, and no sample counts as core."
                reason = evidence.describe_no_classes()
                self.notes_ += (WarningNote("no_classes", template, reason=reason, k=k),)
        if reference_classes is not None:
            clustering = clustering.match_numbering(reference_classes)
        self.clustering_ = clustering

    def _select_rank(
        self, fit_ranks: RankFitter, evidence: Evidence | None, ranks: Sequence[int] | None
    ) -> None:
        """Set `survey_`, and set `clustering_` to its chosen rank, or to its lowest if it found no classes."""
        assert evidence is not None
        survey = select_rank(fit_ranks, evidence, ranks, self.data_.view.shape[1])
        self.survey_ = survey
        self.clustering_ = survey.clusterings[max(survey.best, min(survey.clusterings))]
        self._record_runs(self.clustering_)
        self.stages_ += (survey.stage,)
        self._record_grade(evidence, survey.evidence)

    def _record_grade(self, evidence: Evidence, grade: str) -> None:
        self.stages_ += (describe_separation_test(evidence.structure.config), evidence.record_grade(grade))

    def _merge_classes_if_unsupported(self, fit_ranks: RankFitter) -> None:
        """Put all samples in one class, if that is what the survey chose."""
        if self.survey_ is not None and self.survey_.best == 1:
            self.clustering_ = replace(fit_ranks([1])[0], evidence="none")

    def _fit_metagenes(self) -> None:
        if self.is_ensemble:
            self.data_, self.clustering_, stage = fit_metagenes(
                self.data_, self.clustering_, self.options, self.config
            )
            self.stages_ += (stage,)
