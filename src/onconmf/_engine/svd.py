"""The truncated singular value decomposition of an array or of an engine `Matrix`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .matrix import Array, Block, Matrix


@dataclass(frozen=True)
class SVDConfig:
    """The constants that choose and tune the algorithm of `truncated_svd`."""

    max_exact_size: int = 600
    """Up to this size of the smaller side, the Gram matrix's eigendecomposition costs no more than iterating."""
    n_oversamples: int = 10
    """Extra vectors in a randomised iteration (Halko, Martinsson and Tropp 2011; scikit-learn's default)."""


_CONFIG = SVDConfig()
_FLOAT32_RESOLUTION = 1e-3
"""Relative precision of a singular value that was computed from float32 squares."""
_MIN_GRAM_EIGENVALUE = 1e-6
"""Of normalised rows. Above it, Cholesky QR gives a basis that is orthonormal to about 1e-9."""


@dataclass(frozen=True)
class SVD:
    """`matrix` is approximately `left * values @ right`. A batched `start` adds its leading axes to all three."""

    left: Array
    """Shape (n_rows, n_components)."""
    values: Array
    """Shape (n_components,), in descending order."""
    right: Array
    """Shape (n_components, n_columns)."""
    row_weights: Array | None = None
    """The row weights of the decomposed matrix, if it had any."""

    @property
    def scores(self) -> Array:
        """The rows' coordinates on the right singular vectors, shape (n_rows, n_components)."""
        return np.asarray(self.left * self.values[..., None, :])

    def truncate(self, n_components: int) -> SVD:
        """Return the first `n_components` components."""
        leading = slice(n_components)
        return SVD(
            self.left[..., leading], self.values[..., leading], self.right[..., leading, :], self.row_weights
        )

    def drop_null_components(self) -> SVD:
        """Return the components whose singular values exceed float32 rounding error."""
        is_resolved = self.values > _FLOAT32_RESOLUTION * self.values.max(initial=0)
        return self.truncate(int(is_resolved.sum()))


class Operator(Protocol):
    """A matrix that is known by its products. Vectors are rows, and may have leading batch axes."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> Any: ...

    def multiply(self, vectors: Array) -> Array:
        """Return `vectors @ matrix.T`, shape (n_vectors, n_rows)."""

    def multiply_transposed(self, vectors: Array) -> Array:
        """Return `vectors @ matrix`, shape (n_vectors, n_columns)."""


def _store_row_products(block: Block, products: Array, vectors: Array) -> None:
    """Overwrite `products` with `vectors @ data.T`. They must be zero on entry, so that missing entries count as 0."""
    products[:] = block.multiply_by_loadings(products, vectors, is_kl=False)


def _compute_column_products(block: Block, vectors: Array, zeros: Array) -> Array:
    """Return `vectors @ data`. `zeros` has the shape of the result, and imputes the missing entries."""
    return block.multiply_by_usage(vectors, zeros, is_kl=False)


@dataclass(frozen=True)
class MatrixOperator:
    """The products of an engine `Matrix`. A missing entry counts as 0."""

    matrix: Matrix
    shape: tuple[int, int]
    dtype: str = "float32"

    def multiply(self, vectors: Array) -> Array:
        products = np.zeros((1, len(vectors), self.shape[0]), self.dtype)
        self.matrix.sum_over_blocks(
            _store_row_products, products, np.array(vectors[None], self.dtype, order="C")
        )
        return np.asarray(products[0])

    def multiply_transposed(self, vectors: Array) -> Array:
        zeros = np.zeros((1, len(vectors), self.shape[1]), self.dtype)
        factor = np.array(vectors[None], self.dtype, order="C")
        return np.asarray(self.matrix.sum_over_blocks(_compute_column_products, factor, zeros)[0])


@dataclass(frozen=True)
class _ArrayOperator:
    """The products of a dense array, a sparse array or a scipy `LinearOperator`."""

    array: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], self.array.shape[1]

    @property
    def dtype(self) -> Any:
        return np.result_type(self.array.dtype, np.float32)

    def multiply(self, vectors: Array) -> Array:
        return np.asarray(self.array @ vectors.T.astype(self.dtype)).T

    def multiply_transposed(self, vectors: Array) -> Array:
        return np.asarray(self.array.T @ vectors.T.astype(self.dtype)).T


def _invert_nonzero(values: Array) -> Array:
    """Return the reciprocals of the positive `values`, and 0 for the others."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _decompose_gram(array: Array, n_components: int) -> SVD:
    """Return the exact SVD, from the eigendecomposition of the Gram matrix of the smaller side."""
    if array.shape[0] > array.shape[1]:
        transposed = _decompose_gram(array.T, n_components)
        return SVD(transposed.right.T.astype(float), transposed.values, transposed.left.T)
    eigenvalues, eigenvectors = np.linalg.eigh((array @ array.T).astype(float))
    values = np.sqrt(eigenvalues[::-1][:n_components].clip(0))
    left = np.ascontiguousarray(eigenvectors[:, ::-1][:, :n_components])
    right = _ArrayOperator(array).multiply_transposed(left.T) * _invert_nonzero(values)[:, None]
    return SVD(left, values, right)


def _decompose_with_arpack(operator: Operator, n_components: int) -> SVD:
    """Return the SVD to the precision of the operator's dtype."""
    from scipy.sparse.linalg import LinearOperator, svds

    # A row and a column of zeros let ARPACK find all the singular values that the matrix has.
    padded = LinearOperator(
        (operator.shape[0] + 1, operator.shape[1] + 1),
        lambda vector: np.append(operator.multiply(vector.reshape(1, -1)[:, :-1]), 0.0),
        lambda vector: np.append(operator.multiply_transposed(vector.reshape(1, -1)[:, :-1]), 0.0),
        dtype=float,
    )
    start = np.random.default_rng(0).random(min(padded.shape))
    tolerance = _FLOAT32_RESOLUTION if np.dtype(operator.dtype) == np.float32 else 0
    left, values, right = svds(padded, n_components, v0=start, tol=tolerance)
    order = np.argsort(-values)
    return SVD(left[:-1, order], values[order], right[order, :-1])


def _compute_row_basis(vectors: Array) -> Array:
    """Return the Gram–Schmidt basis of the rows, up to signs.

    Cholesky QR is several times as fast as Householder's, but squares the condition number. So it serves only where
    the rows are clearly independent.
    """
    if vectors.ndim == 2 and vectors.dtype == np.float64:
        gram = vectors @ vectors.T
        norms = np.sqrt(gram.diagonal())
        if norms.all() and np.linalg.eigvalsh(gram / norms / norms[:, None])[0] > _MIN_GRAM_EIGENVALUE:
            return np.asarray(
                np.linalg.inv(np.linalg.cholesky(gram / norms / norms[:, None])) / norms @ vectors
            )
    return np.asarray(np.linalg.qr(vectors.mT)[0].mT)


def _orthonormalize_rows(vectors: Array, first_vector: Array | None) -> Array:
    """Return an orthonormal basis of the rows, in which `first_vector`, if given, replaces row 0."""
    if first_vector is None:
        return _compute_row_basis(vectors)
    vectors = vectors.copy()
    vectors[..., 0, :] = first_vector
    basis = _compute_row_basis(vectors)
    basis[..., 0, :] = first_vector / np.linalg.norm(first_vector)
    return np.asarray(basis)


def _compute_ritz_approximation(
    basis: Array, products: Array, n_fixed: int, row_weights: Array | None
) -> SVD:
    """Return the Rayleigh–Ritz approximation within `basis`, whose first `n_fixed` rows are not rotated."""
    products = products.astype(float)
    free_products = products[..., n_fixed:, :]
    rotation = np.zeros((*basis.shape[:-1], basis.shape[-2])) + np.eye(basis.shape[-2])
    _, eigenvectors = np.linalg.eigh(free_products @ free_products.mT)
    rotation[..., n_fixed:, n_fixed:] = eigenvectors.mT[..., ::-1, :]
    scores = rotation @ products
    values = np.linalg.norm(scores, axis=-1)
    return SVD((scores * _invert_nonzero(values)[..., None]).mT, values, rotation @ basis, row_weights)


def _make_start(
    shape: tuple[int, int],
    n_components: int,
    n_fixed: int,
    start: Array | None,
    rng: np.random.Generator | None,
) -> Array:
    """Return the first iterate: `start` padded with random rows, or an oversampled random one."""
    if start is None:
        start = np.empty((0, shape[1]))
        n_components += _CONFIG.n_oversamples
    n_vectors = min(n_components, shape[0] + n_fixed, shape[1])
    if start.shape[-2] >= n_vectors:
        return start[..., :n_vectors, :]
    rng = np.random.default_rng(0 if rng is None else rng)
    return np.vstack([start, rng.normal(size=(n_vectors - len(start), shape[1]))])


def _apply_weights(vectors: Array, weights: Array | None) -> Array:
    return vectors if weights is None else vectors * weights


def truncated_svd(
    matrix: Any,
    n_components: int,
    *,
    rng: np.random.Generator | None = None,
    n_iter: int | None = 4,
    start: Array | None = None,
    first_vector: Array | None = None,
    shift: float = 0.0,
    row_weights: Array | None = None,
    column_weights: Array | None = None,
    reweight_rows: Callable[[SVD], Array] | None = None,
) -> SVD:
    """Return the leading `n_components` singular triplets, or as many as the shape allows. Nothing is centred.

    Small dense arrays are decomposed exactly, and other matrices by randomised subspace iteration
    (Halko et al. 2011).

    Parameters
    ----------
    matrix
        A dense or sparse array, a scipy `LinearOperator`, or an `Operator` such as `MatrixOperator`.
    rng
        Draws the random start. None uses a fixed seed.
    n_iter
        The number of power iterations. None runs ARPACK to full precision, and ignores the options below.
    start
        Estimates of the right singular vectors, shape (at most n_components, n_columns).
    first_vector
        A right vector, shape (n_columns,), that is kept as component 0. The others are orthogonal to it.
    shift
        Subtracted from the squared singular values after the first iteration. The centre of the noise
        spectrum gives the fastest convergence.
    row_weights, column_weights
        The decomposed matrix is `row_weights[:, None] * matrix * column_weights`.
    reweight_rows
        Returns new `row_weights` from the current estimate. It is called after each iteration but the first.
    """
    modifiers = (start, first_vector, row_weights, column_weights, reweight_rows)
    is_small_array = isinstance(matrix, np.ndarray) and min(matrix.shape) <= _CONFIG.max_exact_size
    if is_small_array and all(modifier is None for modifier in modifiers):
        return _decompose_gram(matrix, n_components)
    operator = matrix if hasattr(matrix, "multiply_transposed") else _ArrayOperator(matrix)
    if n_iter is None:
        return _decompose_with_arpack(operator, n_components)

    n_fixed = 0 if first_vector is None else 1
    basis = _orthonormalize_rows(_make_start(operator.shape, n_components, n_fixed, start, rng), first_vector)
    products = operator.multiply(_apply_weights(basis, column_weights))
    for iteration in range(n_iter):
        if iteration > 0 and reweight_rows is not None:
            weighted_products = _apply_weights(products, row_weights)
            row_weights = reweight_rows(
                _compute_ritz_approximation(basis, weighted_products, n_fixed, row_weights)
            )
        weighted_products = products if row_weights is None else products * row_weights**2
        vectors = _apply_weights(operator.multiply_transposed(weighted_products), column_weights)
        if iteration > 0 and shift:
            vectors = vectors - shift * basis
        basis = _orthonormalize_rows(vectors, first_vector)
        products = operator.multiply(_apply_weights(basis, column_weights))
    weighted_products = _apply_weights(products, row_weights)
    return _compute_ritz_approximation(basis, weighted_products, n_fixed, row_weights).truncate(n_components)
