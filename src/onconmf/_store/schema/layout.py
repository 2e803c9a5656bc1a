"""Declarations of the names that a stored record may hold, and their check when it is written."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

type Layout = Mapping[str, Layout | None]
"""The entries of a dict or the columns of a table. The inside of an entry whose layout is None is not checked."""


def make_layout(*names: str, **nested_layouts: Layout) -> Layout:
    """Return the layout with these plain entries, and these nested dicts or tables."""
    return dict.fromkeys(names) | nested_layouts


def check_layout(record: Mapping[str, Any] | pd.DataFrame, layout: Layout, path: str) -> None:
    """Raise RuntimeError if `record`, which is stored at `path`, has a name that `layout` does not declare.

    So a renamed attribute or dict key fails at once, and does not change the format. Any entry may be absent.
    """
    undeclared_names = sorted(set(record) - set(layout))
    if undeclared_names:
        raise RuntimeError(
            f"{path} has the names {undeclared_names}, which are not part of the stored format. "
            "Declare them in onconmf/_store/schema/results.py."
        )
    for name, nested_layout in layout.items():
        if nested_layout is not None and name in record:
            check_layout(record[name], nested_layout, f"{path}[{name!r}]")
