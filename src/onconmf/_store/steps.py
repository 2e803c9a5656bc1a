"""The record of the steps of `pp` that changed an AnnData's values, which a projection replays."""

from typing import Any

from anndata import AnnData

from .._engine.matrix import Array
from .._preprocessing.steps import Step
from .containers import ensure_not_view
from .keys import PREPARATION
from .migrate import sort_numbered_steps


def read_steps(adata: AnnData, layer: str | None) -> tuple[Step, ...]:
    """Return the steps that were applied to `layer`, or to `adata.X` if it is None, in order."""
    steps = sort_numbered_steps(adata.uns.get(PREPARATION, {}))
    return tuple(step for step in steps if step.pop("layer", None) == layer)


def write_step(adata: AnnData, step: Step, values: Any, layer: str | None) -> None:
    """Replace `layer`, or `adata.X` if it is None, with `values`, and append the `step` that produced them."""
    ensure_not_view(adata)
    stored_step = dict(step)
    if layer is None:
        adata.X = values
    else:
        adata.layers[layer] = values
        stored_step["layer"] = layer
    earlier_steps = dict(adata.uns.get(PREPARATION, {}))
    adata.uns[PREPARATION] = earlier_steps | {str(len(earlier_steps)): stored_step}


def mark_genes(adata: AnnData, is_variable: Array) -> None:
    """Set `var["highly_variable"]`."""
    ensure_not_view(adata)
    adata.var["highly_variable"] = is_variable
