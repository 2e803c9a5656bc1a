"""The table of each patient's activity of each program, for the report and for the command line."""

import numpy as np
import pandas as pd

from .._store import ProgramUsageResult
from ..get._programs import get_patient_entries


def build_patient_table(result: ProgramUsageResult) -> pd.DataFrame | None:
    """Return a row for each `patient` and `program`, or None if the patients are unknown.

    `active_share` is the fraction of active cells. A fit of meta-programs also has `has_program`, the result of its
    test, which is missing for a patient that was left out. Its `active_share` is NaN if the patient has no cell now.
    """
    wide_tables = {"active_share": get_patient_entries(result).get("patients")}
    if result.has_patient_programs:
        fit = result.patient_programs
        wide_tables["has_program"] = pd.DataFrame(fit.has_program, fit.patients, dtype="boolean")
    long_tables = [
        table.set_axis(result.names, axis=1)
        .rename_axis("patient")
        .melt(var_name="program", value_name=name, ignore_index=False)
        .set_index("program", append=True)
        for name, table in wide_tables.items()
        if table is not None
    ]
    if not long_tables:
        return None
    table = pd.concat(long_tables, axis=1).reset_index()
    return table if "active_share" in table else table.assign(active_share=np.nan)
