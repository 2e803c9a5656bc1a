"""The programs of one patient's cells."""

from dataclasses import dataclass

import numpy as np

from ..._engine.matrix import Array, Chunk, as_source
from ..._engine.workers import ProgressCallback
from ..._preprocessing.dataset import Dataset
from ..._preprocessing.options import PreprocessingOptions
from ..._preprocessing.preprocessor import Preprocessor
from ..._preprocessing.scale import Scale
from ..._preprocessing.size_factors import compute_weighted_medians
from ..config import ProgramConfig
from ..counts import CountMoments, compute_count_moments
from ..gene_weights import select_top_weights
from ..training_set import InsufficientDataError
from .config import MetaProgramConfig
from .markers import select_markers, standardize_scores
from .patient_nmf import PatientNMF


@dataclass(frozen=True)
class PatientProgram:
    """A stable program of one patient."""

    raised_genes: Array
    """The columns of the genes whose scores are nominally significant, the best first."""
    markers: Array
    """The first `n_markers` of those."""
    n_significant: int
    """The number of its `markers` that exceed the noise, with a correction for all genes."""
    stability: float
    active_fraction: float
    """The fraction of the patient's cells in which it is active."""
    is_above_noise: bool
    """If False, it is reported only if it belongs to a meta-program."""


@dataclass(frozen=True)
class PatientFit:
    programs: list[PatientProgram]
    n_detected: Array
    """The number of the fitted cells that detect each gene, shape (n_genes,)."""
    gene_fractions: Array
    """Each gene's fraction of the patient's counts."""
    gene_variances: Array
    """The variance of that fraction between the cells."""
    relative_levels: Array
    """Each gene's mean over its standard deviation, or 0 if it cannot be a marker, shape (n_genes,)."""


@dataclass(frozen=True)
class PatientFitter:
    """Fits the unlogged values of one patient at a time, in the calling thread."""

    scale: Scale
    candidate_genes: Array
    n_runs: int
    n_top_genes: int
    seed: int
    program_config: ProgramConfig
    config: MetaProgramConfig

    def _compute_relative_levels(self, moments: CountMoments) -> Array:
        """Return the score that each gene gets from a doubling of all genes, as `regress_genes` scales it."""
        genes = self.candidate_genes[moments.weighted_residual_squares[self.candidate_genes] > 0]
        deviations = np.sqrt(moments.gene_variances[genes])
        shrinkage = moments.n_detected / (moments.n_detected + self.program_config.score_prior_cells)
        levels = np.zeros(len(shrinkage), np.float32)
        levels[genes] = (moments.gene_fractions * shrinkage)[genes] / deviations
        return levels

    def _extract_programs(self, estimator: PatientNMF, levels: Array) -> list[PatientProgram]:
        """Return the stable components of `estimator` that have enough genes above their noise.

        The scores are centred on the median fold change of the genes. Cells without any program have a higher
        fraction of all other genes, so the most expressed genes would otherwise mark those cells in every patient.
        """
        config = self.config
        genes = np.flatnonzero(levels)
        programs = []
        for index in np.flatnonzero(estimator.is_stable_):
            scores = estimator.gene_scores_[:, index]
            [median_change] = compute_weighted_medians(
                scores[None, genes] / levels[genes], levels[None, genes]
            )
            zscores = standardize_scores(scores - median_change * levels, levels)
            raised_genes = select_top_weights(
                zscores * (zscores > config.raised_zscore), config.max_raised_genes
            )
            program = PatientProgram(
                markers=raised_genes[: config.n_markers],
                raised_genes=raised_genes,
                n_significant=min(len(select_markers(zscores, levels)), config.n_markers),
                stability=estimator.stability_[index],
                active_fraction=estimator.n_active_cells_[index] / len(estimator.usage_),
                is_above_noise=estimator.is_signal_[index],
            )
            if program.n_significant >= config.min_markers:
                programs.append(program)
        return sorted(programs, key=lambda program: -program.active_fraction)

    def _drop_repeated_programs(self, programs: list[PatientProgram]) -> list[PatientProgram]:
        """Return `programs` without each one whose significant genes are mostly the markers of an earlier one."""
        distinct: list[PatientProgram] = []
        for program in programs:
            genes = program.markers[: program.n_significant]
            if all(
                np.isin(genes, other.markers).mean() <= self.config.min_shared_fraction for other in distinct
            ):
                distinct.append(program)
        return distinct

    def __call__(self, counts: Chunk, report_progress: ProgressCallback) -> PatientFit | None:
        """Return the fit of `counts` (n_cells, n_genes), or None if too few of its cells and genes are distinct."""
        preprocessor = Preprocessor(PreprocessingOptions(method="ensemble"))
        data = preprocessor.fit_transform(Dataset.from_source(as_source(counts)), scale=self.scale)
        moments = compute_count_moments(data)
        estimator = PatientNMF(
            n_runs=self.n_runs,
            n_top_genes=self.n_top_genes,
            seed=self.seed,
            config=self.program_config,
            meta_config=self.config,
            report_progress=report_progress,
        )
        try:
            estimator.fit_signal(data, self.candidate_genes, moments)
        except InsufficientDataError:
            return None

        levels = self._compute_relative_levels(moments)
        programs = self._extract_programs(estimator.fit_rank(data, moments, estimator.max_rank_), levels)
        programs = self._drop_repeated_programs(programs)
        signal_rank = estimator.n_above_noise_
        if signal_rank > max(sum(program.is_above_noise for program in programs), 1):
            # The extra components may have split a strong program into unstable parts.
            signal_programs = self._extract_programs(estimator.fit_rank(data, moments, signal_rank), levels)
            programs = self._drop_repeated_programs(signal_programs + programs)
        gene_moments = [moments.n_detected, moments.gene_fractions, moments.gene_variances]
        n_detected, fractions, variances = np.array(gene_moments, np.float32)
        return PatientFit(programs, n_detected, fractions, variances, levels)
