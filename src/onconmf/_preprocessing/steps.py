"""Element-wise changes of the values, as plain records that can be stored and replayed on new samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.matrix import Array, Chunk
from .._engine.matrix.slicing import select_columns
from .._messages import Text
from .chunks import scale_columns

Step = Mapping[str, Any]
"""{"step": name, …}: "clip" (floor, ceiling), "log2" (of x + 1), "log" (base, plus_one), "shift" (lowest), "split",
or "unlog" (base, plus_one, and top: a value over twice that is an error, and counts as the top;
optionally the dtype of the result)."""

LOG2: Step = {"step": "log2"}
SPLIT: Step = {"step": "split"}
CLIP_AT_ZERO: Step = {"step": "shift", "lowest": 0.0}
_MIN_LOGGED_VALUE = 1e-3
"""Keeps the logarithm of 0 finite where no 1 is added."""
_MAX_FLOAT32_EXPONENT = 40
"""The square of exp(40) is finite in float32."""


def describe_step(step: Step) -> str:
    """Return a sentence for a step of `pp`."""
    if step["step"] == "clip":
        return f"Values were clipped to the range from {step['floor']:g} to {step['ceiling']:g}."
    return "Values x were replaced by log2(x + 1)."


def _transform_entries(step: Step, values: Array) -> Array:
    """Return `step` applied to each of the dense `values`. It must not be "split"."""
    match step["step"]:
        case "clip":
            return np.clip(values, float(step["floor"]), float(step["ceiling"]))
        case "shift":
            return np.maximum(values - step["lowest"], 0)
        case "unlog":
            exponents = np.multiply(values, np.log(step["base"]), dtype=step.get("dtype", "float64"))
            exponents[values > 2 * step["top"]] = values.dtype.type(step["top"]) * np.log(step["base"])
            if not step["plus_one"]:
                return np.exp(exponents, out=exponents)
            return np.maximum(np.expm1(exponents, out=exponents), 0, out=exponents)
        case "log":
            positive = (
                np.maximum(values, 0) + 1 if step["plus_one"] else np.maximum(values, _MIN_LOGGED_VALUE)
            )
            return np.log(positive) / np.log(step["base"])
    if (values < 0).any():
        raise ValueError(
            f"log2(x + 1) needs values of 0 or more, but they go down to {np.nanmin(values):g}. Data with "
            "negative values are often logarithms already. Otherwise, clip them first."
        )
    return np.log1p(values) / np.log(2).astype(values.dtype)


def use_float32_unlogging(step: Step) -> Step:
    """Return an "unlog" `step` with float32 results, which are faster, if they cannot overflow. Else return `step`."""
    if step["step"] != "unlog" or 2 * step["top"] * np.log(step["base"]) > _MAX_FLOAT32_EXPONENT:
        return step
    return {**step, "dtype": "float32"}


def drop_split_step(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(step for step in steps if step != SPLIT)


def is_zero_preserving(step: Step) -> bool:
    return step == SPLIT or bool(_transform_entries(step, np.zeros(1))[0] == 0)


def apply_step(step: Step, chunk: Chunk) -> Chunk:
    """Return a copy of `chunk` with `step` applied.

    "split" puts the negative parts of all genes after their positive parts.
    """
    if step == SPLIT:
        signed_copies = [chunk, -chunk]
        stacked = sparse.hstack(signed_copies, "csr") if sparse.issparse(chunk) else np.hstack(signed_copies)
        return apply_step(CLIP_AT_ZERO, stacked)
    if not sparse.issparse(chunk):
        return _transform_entries(step, chunk)
    if not is_zero_preserving(step):
        # Such a matrix is sparse only in its storage, since its zeros are values like any other.
        return _transform_entries(step, chunk.toarray())
    entries = _transform_entries(step, chunk.data)
    transformed = type(chunk)((entries, chunk.indices.copy(), chunk.indptr.copy()), chunk.shape)
    if not entries.all():
        transformed.eliminate_zeros()
    return transformed


def check_stays_sparse(step: Step, advice: Text) -> None:
    """Raise a ValueError with `advice` if `step` would change the zeros of a sparse matrix."""
    if not is_zero_preserving(step):
        template = (
            "This would turn every zero of a sparse matrix into another number. {advice}, or a dense matrix."
        )
        raise ValueError(Text(template, advice=advice))


def invert_steps(steps: Sequence[Step], values: Array) -> Array:
    """Return modelled gene values, with any split parts already subtracted, on the scale of the input."""
    for step in reversed(steps):
        if step["step"] == "unlog":
            values = np.log(values + 1 if step["plus_one"] else values) / np.log(step["base"])
        elif step["step"] == "shift":
            values = values + step["lowest"]
    return values


@dataclass(frozen=True)
class ChunkReader:
    """Turns a chunk of the user's matrix into features: one for each gene, or two after a split."""

    genes: Array | None = None
    """The columns to read, or None for all."""
    steps: tuple[Step, ...] = ()
    weights: Array | None = None
    """The multiplier of each gene that is read, applied after the steps."""

    def select_features(self, features: Array) -> Callable[[Chunk], Chunk]:
        """Return a reader of only these `features`, without weights."""
        if SPLIT in self.steps:
            return partial(_read_then_select, self, features)
        return ChunkReader(features if self.genes is None else self.genes[features], self.steps)

    def __call__(self, chunk: Chunk) -> Chunk:
        if self.genes is not None:
            chunk = select_columns(chunk, self.genes)
        for step in self.steps:
            chunk = apply_step(step, chunk)
        if self.weights is None:
            return chunk
        # In float64, so that the result does not depend on the stored dtype.
        return scale_columns(chunk.astype(float), np.resize(self.weights, chunk.shape[1]))


def _read_then_select(read: ChunkReader, features: Array, chunk: Chunk) -> Chunk:
    return ChunkReader(features)(read(chunk))
