"""The stages of `ConsensusNMF` for one patient, at several ranks that share the genes and the subspace."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._engine.matrix import Array
from ..._engine.workers import ProgressCallback, SerialWorkers
from ..._preprocessing.chunks import expand_rows
from ..._preprocessing.data import PreprocessedData
from ..base import NOT_FITTED
from ..counts import CountMoments
from ..estimator import ConsensusNMF
from ..gene_scores import compute_gene_scores, compute_usage_products
from ..least_squares import add_ridge, solve_nnls
from ..rank_selection import RankSearch, compute_noise_fractions
from ..spectra import compute_spectra
from ..subspace import Subspace
from ..training_set import TrainingSet
from ..usage import normalize_rows
from ..weighting import fit_weighted_subspace
from .config import MetaProgramConfig


@dataclass(eq=False, kw_only=True)
class PatientNMF(ConsensusNMF):
    """Call `fit_signal`, and then `fit_rank` for each rank. The runs are fitted in the calling thread.

    A component below the noise edge is stable if it recurs in the runs, since the other patients test it further.
    """

    meta_config: MetaProgramConfig
    report_progress: ProgressCallback

    max_rank_: int = field(default=NOT_FITTED, init=False)
    """The signal rank plus `n_extra_programs`, as far as the data allow."""
    training_: TrainingSet = field(default=NOT_FITTED, init=False)
    subspace_: Subspace = field(default=NOT_FITTED, init=False)
    is_signal_: Array = field(default=NOT_FITTED, init=False)
    """Whether each component lies mostly above the noise edge."""

    def fit_signal(self, data: PreprocessedData, candidate_genes: Array, moments: CountMoments) -> Self:
        """Select the genes, and set `n_above_noise_` and `max_rank_`. The parameters are those of `fit`."""
        rng = np.random.default_rng(self.seed)
        signal = self._estimate_signal(
            data, self._select_training_set(data, moments, candidate_genes, rng), rng
        )
        self.training_ = signal.training
        self.n_above_noise_ = min(signal.rank, self._max_rank)
        self.max_rank_ = min(
            self.n_above_noise_ + self.meta_config.n_extra_programs, *signal.training.counts.shape
        )
        self.subspace_ = fit_weighted_subspace(signal, self.max_rank_, self.config, rng)
        return self

    def _compute_usage(self, spectra: Array) -> Array:
        """Return the usage of the training cells, which are all but the copies and the empty ones."""
        gene_weights = self.subspace_.gene_weights
        loadings = spectra * gene_weights
        products = self.training_.counts @ (loadings * gene_weights).T
        return normalize_rows(solve_nnls(add_ridge(loadings @ loadings.T), products.T).T).astype(np.float32)

    def fit_rank(self, data: PreprocessedData, moments: CountMoments, rank: int) -> Self:
        """Set the usage, the stability and the genes' scores of the consensus at `rank`."""
        subspace = self.subspace_
        options = replace(self._run_options, tol=self.meta_config.run_tolerance)
        workers = SerialWorkers(subspace, self.report_progress)
        consensus = RankSearch(workers, subspace.components[:rank], options, self.config).fit_consensus(rank)
        spectra = compute_spectra(consensus.loadings, self.training_, subspace, self.config)
        self.usage_ = expand_rows(
            self._compute_usage(spectra), self.training_.cell_indices, data.view.source.shape[0], 0
        )
        self._evaluate_stability(consensus.stability, np.ones(rank, bool))
        noise_fractions = compute_noise_fractions(consensus.loadings, subspace, self.n_above_noise_)
        self.is_signal_ = noise_fractions < self.meta_config.max_noise_fraction
        products = compute_usage_products(data, self.usage_)
        self.gene_scores_ = compute_gene_scores(products, moments, self.usage_, self.config)
        return self
