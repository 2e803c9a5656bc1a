"""Replacing the slots of a result in an AnnData."""

import warnings
import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._engine.matrix import Array
from .._preprocessing.chunks import expand_rows
from .containers import ensure_not_view
from .keys import Keys
from .schema.layout import check_layout
from .schema.results import RESULT_LAYOUTS

type Slots = dict[str, dict[str, Any]]
"""Values by attribute of the AnnData ("obs", "varm" and so on), then by name."""

FIT_ID_LIMIT = 2**24
"""Fit ids are below this, so that float32 holds them exactly when `anndata.concat` pads their slot with NaN."""


def compute_fit_id(usage: Array) -> int:
    """Return a checksum of `usage`, which tells the samples and findings of one fit from those of another."""
    return zlib.crc32(usage.tobytes()) % FIT_ID_LIMIT


def compute_projection_id(fit_id: int) -> int:
    """Return the id of a fit's projections. They can be concatenated, but not with the fit, whose slots they lack."""
    return (fit_id + 1) % FIT_ID_LIMIT


def build_fit_assignments(fit_id: int, classes: Array) -> Array:
    """Return `obsm[keys.fitted]`: the fit's id and each sample's class index, shape (n_obs, 2)."""
    return np.column_stack([np.full(len(classes), fit_id), classes]).astype(np.int32)


def build_gene_index_columns(keys: Keys, model_genes: Array, gene_count: int) -> dict[str, Array]:
    """Return the columns of `var` that mark the genes in the columns `model_genes`, and give their model index."""
    model_indices = expand_rows(np.arange(len(model_genes), dtype=np.int32), model_genes, gene_count, -1)
    return {keys.used: model_indices >= 0, keys.index: model_indices}


def replace_result(
    adata: AnnData,
    keys: Keys,
    record: dict[str, Any],
    slots: Slots,
    attributes: Collection[str] | None = None,
) -> None:
    """Write `record` and `slots`, and delete every other slot of an earlier result under `keys`.

    With `attributes`, such as ("obsm", "uns"), the others are not changed.
    """
    check_layout(record, RESULT_LAYOUTS[record["kind"]], f"uns[{keys.record!r}]")
    ensure_not_view(adata)
    program_count = record.get("n_programs", 0)
    earlier_record = adata.uns.get(keys.record)
    earlier_record = earlier_record if isinstance(earlier_record, Mapping) else {}
    program_count = max(program_count, earlier_record.get("n_programs", 0))
    slots = slots | {"uns": {keys.record: record}}
    for attribute, names in keys.list_slots(program_count).items():
        if attributes is not None and attribute not in attributes:
            continue
        container = getattr(adata, attribute)
        new_values = slots.get(attribute, {})
        for name in names:
            if name in new_values:
                # pandas warns of fragmentation when a hundred programs each add a column.
                with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
                    container[name] = new_values[name]
            # Only meta-programs have a background, so any other column of that name is the user's.
            elif name in container and (name != keys.background or "recurrent" in earlier_record):
                del container[name]
