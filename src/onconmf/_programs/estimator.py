"""Consensus NMF for gene programs, after cNMF (Kotliar et al. 2019, eLife 8:e43803)."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._classify.model import Model
from .._engine.matrix import Array
from .._engine.options import Options
from .._engine.solvers import SOLVERS
from .._engine.view import make_array_view
from .._engine.workers import start_workers
from .._messages import Text
from .._preprocessing.data import PreprocessedData
from .._preprocessing.steps import ChunkReader
from .._stages import StageRecord
from .base import NOT_FITTED, ProgramEstimator
from .batch_refinement import can_refine_correction, refine_batch_correction
from .coexpression import has_gene_specific_noise, select_coexpressed_genes
from .config import ProgramConfig
from .consensus import Consensus
from .counts import CountMoments, compute_count_moments
from .gene_scores import regress_genes, regress_unmeasured_genes
from .rank_selection import RankSearch, find_signal_programs
from .runs import SOLVER, compute_subsample_size
from .signal_rank import SignalEstimate, estimate_signal_rank, reduce_gene_set
from .spectra import compute_spectra
from .subspace import Subspace
from .training_set import TrainingSet, sample_training_set, select_overdispersed_genes
from .unmeasured_genes import UnmeasuredGenes, UnmeasuredGeneSearch
from .usage import build_model, compute_usage_fractions
from .weighting import fit_weighted_subspace


def check_counts(data: PreprocessedData) -> None:
    """Raise a ValueError if `data` is centred or scaled."""
    if data.preprocessor.scale_.is_signed:
        template = (
            "Programs of cells are found in counts, but these values are centred or scaled. Name the layer that holds "
            "the counts with {@layer}, or pass the data as they were before scaling. If the rows are bulk samples, "
            "pass {@observations='samples'}."
        )
        raise ValueError(Text(template))


def _exclude_genes(data: PreprocessedData, candidate_genes: Array | None, excluded_genes: Array) -> Array:
    """Return the indices `candidate_genes`, or those of all genes, without `excluded_genes`."""
    return np.setdiff1d(
        data.dataset.gene_indices if candidate_genes is None else candidate_genes, excluded_genes
    )


@dataclass(eq=False)
class ConsensusNMF(ProgramEstimator):
    """Finds gene programs as the components that recur among NMF runs on subsamples of the cells.

    A gene's score is its z-score in a cell that uses one program alone.
    """

    n_programs: int | None = None
    """None selects the largest number, up to the signal rank, at which every program is stable."""
    n_runs: int = 100
    n_top_genes: int = 2000
    seed: int = 0
    n_threads: int = 1
    client: Any = None
    """A `distributed.Client` for the runs."""
    config: ProgramConfig = field(default_factory=ProgramConfig)

    unmeasured_genes_: Array = field(default=NOT_FITTED, init=False)
    """The indices of the genes that were not fitted because a group of cells has only placeholders for them."""

    @property
    def _max_rank(self) -> int:
        return self.n_programs or self.config.max_recommended_programs

    @property
    def _run_options(self) -> Options:
        return Options(n_runs=self.n_runs, stop="loss", rng=self.seed)

    def fit(
        self,
        data: PreprocessedData,
        candidate_genes: Array | None = None,
        moments: CountMoments | None = None,
    ) -> Self:
        """Fit the programs to `data`, which has all genes of its dataset, unlogged, and was preprocessed for float32.

        The `n_top_genes` fitted genes are chosen among the indices `candidate_genes`, or among all. `moments` are
        those of `data`, if the caller has them.
        """
        check_counts(data)
        rng = np.random.default_rng(self.seed)

        moments = moments or compute_count_moments(data)
        training = self._select_training_set(data, moments, candidate_genes, rng)
        unmeasured = self._find_unmeasured_genes(data, moments, training, candidate_genes)
        if unmeasured is not None:
            candidate_genes = _exclude_genes(data, candidate_genes, unmeasured.gene_indices)
            training = self._select_training_set(data, moments, candidate_genes, rng)
        if can_refine_correction(data):
            data = refine_batch_correction(data, moments, training, self.n_threads, self.config, rng)
            moments = compute_count_moments(data)
            training = self._select_training_set(data, moments, candidate_genes, rng)
        make_array_view(training.counts, SOLVER).check_rank(self.n_programs or 1)
        signal = self._estimate_signal(data, training, rng)
        max_rank = self.n_programs or min(signal.rank, self._max_rank)
        subspace = fit_weighted_subspace(signal, max_rank, self.config, rng)
        consensus, self.stability_by_rank_ = self._fit_consensus(subspace, max_rank, signal.rank)
        spectra = compute_spectra(consensus.loadings, signal.training, subspace, self.config)
        model = build_model(data, signal.training.gene_indices, subspace.gene_weights, spectra)

        self.n_above_noise_ = signal.rank
        self.unmeasured_genes_ = np.empty(0, int) if unmeasured is None else unmeasured.gene_indices
        self.stages_ = data.stages + self._record_stages(data, moments, signal, consensus)
        is_signal = find_signal_programs(consensus.loadings, subspace, signal.rank)
        del training, signal, subspace  # Frees their memory before the passes over all cells.

        order = self._fit_usage(data, model)
        self._evaluate_stability(consensus.stability[order], is_signal[order])
        self._score_genes(data, moments, unmeasured)
        return self

    def _find_unmeasured_genes(
        self,
        data: PreprocessedData,
        moments: CountMoments,
        training: TrainingSet,
        candidate_genes: Array | None,
    ) -> UnmeasuredGenes | None:
        # A separate generator, so that a search without a finding does not change the fit.
        rng = np.random.default_rng([self.seed, 1])

        def select_training_set(excluded_genes: Array) -> TrainingSet:
            return self._select_training_set(
                data, moments, _exclude_genes(data, candidate_genes, excluded_genes), rng
            )

        search = UnmeasuredGeneSearch(data, moments, select_training_set, self.n_threads, self.config, rng)
        return search.find_genes(training)

    def _should_rank_by_coexpression(self, data: PreprocessedData, moments: CountMoments) -> bool:
        return has_gene_specific_noise(data, moments, self.config.coexpression)

    def _select_training_set(
        self,
        data: PreprocessedData,
        moments: CountMoments,
        candidate_genes: Array | None,
        rng: np.random.Generator,
    ) -> TrainingSet:
        config = self.config
        genes = select_overdispersed_genes(moments, candidate_genes, None, config)
        if self._should_rank_by_coexpression(data, moments):
            genes = select_coexpressed_genes(data, moments, genes, self.n_top_genes, config, rng)
        return sample_training_set(data, moments, genes[: self.n_top_genes], config, rng)

    def _estimate_signal(
        self, data: PreprocessedData, training: TrainingSet, rng: np.random.Generator
    ) -> SignalEstimate:
        if data.batch_removal is not None:
            # The genes are not reduced: after a correction, the most variable ones are those with amplified noise.
            design = data.batch_removal.design
            batches = design.batches[training.cell_indices] if len(design.labels) > 1 else None
            return estimate_signal_rank(training, self._max_rank, self.n_threads, self.config, rng, batches)
        signal = estimate_signal_rank(training, self._max_rank, self.n_threads, self.config, rng)
        return reduce_gene_set(signal, self._max_rank, self.n_threads, self.config, rng)

    def _fit_consensus(
        self, subspace: Subspace, max_rank: int, signal_rank: int
    ) -> tuple[Consensus, dict[int, Array]]:
        """Return the consensus, and the stability at each fitted rank."""
        # Runs are compared without their noise, unless some programs must consist of noise.
        components = subspace.components[:signal_rank] if max_rank <= signal_rank else subspace.components
        with start_workers(subspace, self.n_threads, self.client, self.n_runs) as workers:
            search = RankSearch(workers, components, self._run_options, self.config)
            if self.n_programs is None:
                return search.select_rank(max_rank)
            consensus = search.fit_consensus(self.n_programs)
        return consensus, {self.n_programs: consensus.stability}

    def _fit_usage(self, data: PreprocessedData, model: Model) -> Array:
        """Set `usage_` and `model_` in descending order of total usage, and return that permutation."""
        preprocessor = model.preprocessor
        read = ChunkReader(preprocessor.genes_, preprocessor.steps_, preprocessor.gene_weights_)
        usage = compute_usage_fractions(
            model, data.view.source, read, data.view.sample_mask, data.view.has_missing
        )
        order = np.argsort(-usage.sum(axis=0, dtype=float), kind="stable")
        self.usage_ = usage.take(order, axis=1)
        self.model_ = replace(model, parts=model.parts[order])
        return order

    def _score_genes(
        self, data: PreprocessedData, moments: CountMoments, unmeasured: UnmeasuredGenes | None
    ) -> None:
        self.gene_scores_, self.gene_expression_ = regress_genes(data, moments, self.usage_, self.config)
        if unmeasured is not None:
            scores, expression = regress_unmeasured_genes(data, moments, self.usage_, unmeasured, self.config)
            self.gene_scores_[unmeasured.gene_indices] = scores
            self.gene_expression_[unmeasured.gene_indices] = expression

    def _evaluate_stability(self, stability: Array, is_signal: Array) -> None:
        self.stability_ = stability
        self.n_active_cells_ = self.is_active.sum(axis=0)
        is_recurrent = stability >= self.config.min_stability
        self.is_stable_ = is_signal & is_recurrent & (self.n_active_cells_ >= self.config.min_cells)

    def _record_stages(
        self, data: PreprocessedData, moments: CountMoments, signal: SignalEstimate, consensus: Consensus
    ) -> tuple[StageRecord, ...]:
        config = self.config
        rank = len(consensus.loadings)
        n_cells, n_genes = signal.training.counts.shape
        parameters_by_stage: dict[str, dict[str, Any]] = {
            "training_set": {
                "n_cells": n_cells,
                "is_subsampled": signal.training.is_subsampled,
                "n_genes": n_genes,
                "n_unmeasured_genes": len(self.unmeasured_genes_),
                "uses_coexpression": self._should_rank_by_coexpression(data, moments),
            },
            "signal_rank": {
                "rank": signal.rank,
                "noise_threshold": signal.noise_threshold,
                "is_within_batches": signal.decomposer.batches is not None,
            },
            "weighting": {
                "depth_exponent": config.depth_exponent,
                "leverage_exponent": config.leverage_exponent,
            },
            "factorization": {
                "solver": SOLVER,
                "tol": self._run_options.get_tolerance(SOLVERS[SOLVER]),
                "n_runs": self.n_runs,
                "seed": self.seed,
                "n_components": min(rank + config.n_extra_components, n_cells, n_genes),
                "subsample_size": compute_subsample_size(rank, config),
                "max_sampling_probability": config.max_sampling_probability,
            },
            "consensus": {
                "n_programs": rank,
                "is_given": self.n_programs is not None,
                "min_cosine": config.min_cosine,
                "min_stability": config.min_stability,
                "min_cells": config.min_cells,
            },
        }
        return tuple(StageRecord(name, parameters) for name, parameters in parameters_by_stage.items())
