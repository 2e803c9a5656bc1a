"""The template variables that meta-programs have beside those of other gene programs."""

from typing import Any

from .. import get
from .._messages import Text
from .._store import ProgramUsageResult
from ._patient_table import build_patient_table

_MAX_OPEN_ROWS = 40
"""A longer table of patients, or of their programs, is collapsed at first."""
_MAX_LISTED_ROWS = 1_000
"""The limit of those tables. It is the most patients that a fit can have."""


def _build_patient_context(result: ProgramUsageResult) -> dict[str, Any] | None:
    """Return the rows of `build_patient_table` by program and by patient, without the patients that were left out."""
    table = build_patient_table(result) if result.k else None
    if table is None:
        return None
    patients = result.patient_programs.patients if result.has_patient_programs else table["patient"]
    rows: dict[str, dict[str, Any]] = {patient: {} for patient in patients}
    for entry in table[table["patient"].isin(patients)].to_dict("records"):
        rows[entry["patient"]][entry["program"]] = entry
    return {
        "columns": result.params.get("patient") or [],
        "n_patients": len(rows),
        "rows": list(rows.items())[:_MAX_LISTED_ROWS],
    }


def _build_private_program_context(result: ProgramUsageResult, gene_count: int) -> dict[str, Any] | None:
    """Return the patients' programs that belong to no meta-program, or None if there are none."""
    if not result.has_patient_programs:
        return None
    table = get.patient_programs(result.adata, gene_count, key=result.keys.record)
    table = table[table["meta_program"].isna()]
    if table.empty:
        return None
    return {
        "n_programs": len(table),
        "n_patients": table["patient"].nunique(),
        "table_name": Text("{#patient_programs}"),
        "rows": table.head(_MAX_LISTED_ROWS).to_dict("records"),
    }


def build_meta_program_context(result: ProgramUsageResult, gene_count: int) -> dict[str, Any]:
    """Return the variables of `templates/meta_programs/`. `gene_count` top genes stand for a patient's program."""
    return {
        "subject": "Meta-programs",
        "body_template": "meta_programs/body.html",
        "patients": _build_patient_context(result),
        "private_programs": _build_private_program_context(result, gene_count),
        "left_out_patients": result.patient_programs.left_out if result.has_patient_programs else [],
        "max_open_rows": _MAX_OPEN_ROWS,
    }
