"""Tasks for gene programs, which R numbers from 1."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ... import get
from ..._messages import decode_notes
from ..._store import read_programs
from ._fields import build_container, export_result, insert_row_column
from ._formatter import R_FORMATTER
from ._options import Values, convert_options


def export_programs(data: Any, r_data: Values, key: str) -> dict[str, Any]:
    """Return the fields of the new fit of programs under `key`, with its `reason` in R's syntax."""
    record = data.uns[key]
    notes = decode_notes(record["messages"])
    record["reason"] = next(R_FORMATTER(note) for note in notes if note == record["reason"])
    return export_result(data, r_data, key)


def fit_programs(tool: Callable[..., Any], x: Values, key: str, options: Values) -> dict[str, Any]:
    """Run `tool`, a function of `tl` that fits programs, on R's data `x`, and return the result's fields."""
    data = build_container(x, key)
    tool(data, key_added=key, **convert_options(tool, options))
    return export_programs(data, x, key)


def get_program_genes(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.program_genes`, with each gene's 1-based `row`."""
    table = get.program_genes(data, key=key, **convert_options(get.program_genes, options))
    result = read_programs(data, key)
    genes_per_program = len(table) // result.k
    insert_row_column(table, result.rank_genes(genes_per_program).T.ravel())
    return table


def get_patient_programs(data: Any, key: str, options: Values) -> pd.DataFrame:
    """Return the table of `get.patient_programs`, with each patient's programs numbered from 1."""
    table = get.patient_programs(data, key=key, **convert_options(get.patient_programs, options))
    return table.assign(program=table["program"] + 1)
