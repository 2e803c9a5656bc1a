"""Rows and columns of CSR matrices, faster than SciPy's indexing gives them."""

from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.arrays import Array
from ..kernels.columns import copy_selected_entries, count_selected_entries
from .protocol import Chunk


def wrap_canonical_csr(data: Array, indices: Array, indptr: Array, n_columns: int) -> sparse.csr_array:
    """Return the CSR array of these arrays, whose indices are sorted and unique. SciPy would copy and check them."""
    matrix = sparse.csr_array((len(indptr) - 1, n_columns), dtype=data.dtype)
    matrix.data = data
    matrix.indices = indices
    matrix.indptr = indptr
    matrix.has_canonical_format = True
    return matrix


def view_rows(matrix: Any, start: int, stop: int) -> sparse.csr_array:
    """Return these rows of the canonical CSR `matrix`, sharing its memory."""
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return wrap_canonical_csr(
        matrix.data[entries], matrix.indices[entries], indptr - indptr[0], matrix.shape[1]
    )


def select_columns(chunk: Chunk, columns: Array) -> Chunk:
    """Return a copy of these `columns` of `chunk`. A sparse result is in canonical format, if `chunk` is."""
    if not sparse.issparse(chunk):
        return chunk.take(columns, axis=1)
    column_map = np.full(chunk.shape[1], -1, np.int32)
    column_map[columns] = np.arange(len(columns))
    has_duplicates = np.count_nonzero(column_map >= 0) < len(columns)
    if has_duplicates or not chunk.nnz or chunk.format != "csr" or not chunk.has_canonical_format:
        return chunk[:, columns]
    indptr = np.empty_like(chunk.indptr)
    count_selected_entries(chunk.indptr, chunk.indices, column_map, indptr)
    indices = np.empty(indptr[-1] + 1, indptr.dtype)
    data = np.empty(len(indices), chunk.dtype)
    order = np.zeros(0 if np.all(np.diff(columns) > 0) else len(columns) + 1, np.int64)
    copy_selected_entries(chunk.indptr, chunk.indices, chunk.data, column_map, order, indices, data)
    return wrap_canonical_csr(data[:-1], indices[:-1], indptr, len(columns))
