"""The interfaces through which solvers use a matrix, wherever it is stored.

A matrix is a sequence of blocks of samples. Factors hold a batch of runs, so that a block is read once for all runs:
`usage` has shape (n_runs, k, n_samples) and `loadings` has shape (n_runs, k, n_genes). Both are C-contiguous.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ..kernels.arrays import Array

Chunk = Any
"""Consecutive rows of the input matrix: a float `ndarray`, or a `scipy.sparse.csr_array` in canonical format."""


class Block(Protocol):
    """The samples of one chunk, packed for the kernels.

    The products use entry weights, shape (n_samples, n_genes): the data divided by the model `usage.T @ loadings` if
    `is_kl`, and otherwise the data. A missing entry is imputed by the model.
    """

    nbytes: int

    def multiply_by_loadings(self, usage: Array, loadings: Array, *, is_kl: bool) -> Array:
        """Return `loadings @ entry_weights.T` for each run, in the shape of `usage`."""

    def multiply_by_usage(self, usage: Array, loadings: Array, *, is_kl: bool) -> Array:
        """Return `usage @ entry_weights` for each run, in the shape of `loadings`."""

    def compute_loss(self, usage: Array, loadings: Array, gene_mask: Array, is_kl: bool) -> Array:
        """Return each run's Kullback–Leibler divergence if `is_kl`, and otherwise half its squared error.

        `gene_mask`, shape (n_runs, 1, n_genes), is 1 for the genes that count. The others must have zero loadings.
        """


class Matrix(Protocol):
    """The blocks that a solver fits: the selected samples and genes, scaled and packed."""

    @property
    def weights(self) -> Array:
        """Each sample's weight in the loadings. It multiplies the sample's row and, during the fit, its usage."""

    def sum_over_blocks(self, block_function: Callable[..., Any], usage: Array, *arguments: Any) -> Any:
        """Return the sum of `block_function(block, block_usage, *arguments)` over the blocks, in a fixed order.

        `block_usage` holds the block's samples of `usage`. Changes to it are written back to `usage`.
        """

    def bind_threads(self, n_threads: int, check_cancelled: Callable[[], None]) -> Matrix:
        """Return this matrix with a pool of `n_threads`, which call `check_cancelled` before each block."""


class Source(Protocol):
    """The input matrix, in chunks of rows. Their `bounds` depend only on the matrix, not on threads or options."""

    shape: tuple[int, int]
    bounds: list[tuple[int, int]]
    """The (start, stop) rows of each chunk."""
    in_memory: bool

    def map_chunks[T](self, function: Callable[[Chunk, int], T]) -> Iterator[T]:
        """Yield `function(chunk, start_row)` for each chunk, in order."""

    def delay_chunks(self, function: Callable[[Chunk, int], Any]) -> list[Any] | None:
        """Return the results of `map_chunks` as `dask.delayed` objects, or None unless the matrix is a Dask array."""

    def open_matrix(
        self, make_block: Callable[[Chunk, int], Block], weights: Array, cache_blocks: bool = True
    ) -> Matrix:
        """Return the matrix of the rows whose `weights` are not 0.

        `make_block(chunk, start_row)` must drop the other rows and apply the weights. If `cache_blocks` is false,
        every pass builds the blocks again.
        """

    def estimate_resident_bytes(self, n_genes: int, itemsize: int) -> int:
        """Return the bytes that an open matrix of `n_genes` takes in this process."""
