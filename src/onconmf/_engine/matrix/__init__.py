"""Dense, sparse, on-disk and Dask matrices behind one protocol."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.arrays import Array
from .blocks import make_block, stack_chunks
from .local import LocalSource
from .protocol import Block, Chunk, Matrix, Source
from .transformed import TransformedSource

__all__ = [
    "Array",
    "Block",
    "Chunk",
    "Matrix",
    "Source",
    "TransformedSource",
    "as_source",
    "make_block",
    "read_dense_rows",
    "stack_chunks",
]


def as_source(array: Any, client: Any = None, n_threads: int = 1) -> Source:
    """Return the `Source` of a NumPy, SciPy, HDF5, Zarr or Dask matrix.

    A Dask array is computed by `client`, and any other matrix is read by `n_threads` threads.
    """
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"The expression matrix must hold real numbers, but its type is {array.dtype}. Convert it first."
        )
    if hasattr(array, "__dask_graph__"):
        from .dask import DaskSource

        return DaskSource(array, client)
    return LocalSource(array, n_threads)


def _read_chunk_rows(rows: Array, read: Callable[[Chunk], Chunk], chunk: Chunk, start: int) -> Array:
    """Return `read` of the `rows` that lie in `chunk`, whose first row is `start`, as a dense array."""
    is_in_chunk = (rows >= start) & (rows < start + chunk.shape[0])
    values = read(chunk[rows[is_in_chunk] - start])
    return values.toarray() if sparse.issparse(values) else values


def read_dense_rows(source: Source, rows: Array, read: Callable[[Chunk], Chunk]) -> Array:
    """Return `read` of the ascending row indices `rows`, as a dense array of shape (len(rows), n_columns)."""
    values = np.empty((0, 0))
    n_filled = 0
    for chunk_values in source.map_chunks(partial(_read_chunk_rows, rows, read)):
        if n_filled == 0:
            values = np.empty((len(rows), chunk_values.shape[1]), chunk_values.dtype)
        values[n_filled : n_filled + len(chunk_values)] = chunk_values
        n_filled += len(chunk_values)
    return values
