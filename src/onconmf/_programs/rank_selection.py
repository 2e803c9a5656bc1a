"""The consensus at a given rank, or at the largest rank at which every program is stable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._engine.matrix import Array
from .._engine.options import Options
from .._engine.workers import Workers
from .config import ProgramConfig
from .consensus import Consensus, compute_consensus
from .runs import fit_runs
from .subspace import Subspace


@dataclass(frozen=True)
class RankSearch:
    """Fits runs on `workers`, which hold the weighted subspace, and compares their loadings in `components`."""

    workers: Workers
    components: Array
    options: Options
    config: ProgramConfig

    def _fit_run_range(self, rank: int, start: int, stop: int) -> list[Array]:
        batch_size = self.config.n_runs_per_subsample
        batches = [range(first, min(first + batch_size, stop)) for first in range(start, stop, batch_size)]
        return self.workers.map_tasks(partial(fit_runs, rank, self.options, self.config), batches, batch_size)

    def _combine_runs(self, batches: list[Array]) -> Consensus:
        return compute_consensus(np.vstack(batches), self.components, self.config)

    def count_rejected_components(self, consensus: Consensus) -> int:
        """Return the number of unstable programs. A rank is accepted if there are none."""
        return int(np.count_nonzero(consensus.stability < self.config.min_stability))

    def fit_consensus(self, rank: int) -> Consensus:
        """Return the consensus of all runs at `rank`."""
        return self._combine_runs(self._fit_run_range(rank, 0, self.options.n_runs))

    def screen_rank(self, rank: int, count_rejected: Callable[[Consensus], int]) -> Consensus:
        """Return the consensus of all runs, or that of the screening runs if `count_rejected` of it is not 0."""
        n_screening_runs = min(self.config.n_screening_runs, self.options.n_runs)
        batches = self._fit_run_range(rank, 0, n_screening_runs)
        consensus = self._combine_runs(batches)
        if count_rejected(consensus):
            return consensus
        return self._combine_runs(batches + self._fit_run_range(rank, n_screening_runs, self.options.n_runs))

    def select_rank(self, max_rank: int) -> tuple[Consensus, dict[int, Array]]:
        """Descend from `max_rank`. Return the first stable consensus, and the stability at each fitted rank."""
        stability_by_rank = {}
        rank = max_rank
        while True:
            consensus = self.screen_rank(rank, self.count_rejected_components)
            stability_by_rank[rank] = consensus.stability
            n_unstable = self.count_rejected_components(consensus)
            if not n_unstable:
                return consensus, stability_by_rank
            # One surplus component can destabilise two programs.
            rank -= max(1, n_unstable // 2)


def compute_noise_fractions(loadings: Array, subspace: Subspace, signal_rank: int) -> Array:
    """Return the fraction of each program's squared deviation from the mean cell that lies in noise components."""
    squares = np.square(loadings @ subspace.components.T)
    return np.asarray(squares[:, signal_rank:].sum(axis=1) / (squares[:, 1:].sum(axis=1) + 1e-30))


def find_signal_programs(loadings: Array, subspace: Subspace, signal_rank: int) -> Array:
    """Return a mask of the `signal_rank` programs that have the smallest fraction of their norm in noise components."""
    n_programs = len(loadings)
    if n_programs <= signal_rank:
        return np.ones(n_programs, bool)
    is_signal = np.zeros(n_programs, bool)
    # At signal rank 1, the only signal is the mean cell, which none of several programs is.
    if signal_rank > 1:
        noise_fractions = compute_noise_fractions(loadings, subspace, signal_rank)
        is_signal[np.argsort(noise_fractions)[:signal_rank]] = True
    return is_signal
