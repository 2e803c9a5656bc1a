"""The template variables for gene programs."""

from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._engine.matrix import Array
from .._obs_columns import get_obs_column
from .._store import ProgramUsageResult
from ..get._programs import get_patient_entries
from ..pl._programs import MAX_GROUPS
from ._composition import build_composition_rows
from ._meta_programs import build_meta_program_context
from ._program_headline import build_program_headline, get_rank_reason, summarize_program_findings
from ._program_outcome import build_outcome_context

MAX_PLOTTED_PROGRAMS = 60
"""A figure with a panel or a row for each of more programs would exceed a page."""
N_SUMMARY_GENES = 6
"""The number of top genes that stand for a program in a summary."""

# These limits apply to the search for columns of `obs` to group the usage by.
_MAX_GROUPING_COLUMNS = 2
_MAX_LEVELS = 40
_MIN_CELLS_PER_LEVEL = 5
_MAX_SAMPLED_CELLS = 5_000
_MIN_EXPLAINED_FRACTION = 0.1


def _compute_explained_fraction(usage: Array, column: pd.Series) -> float:
    """Return the fraction of variance between the levels of `column` (η²), less its expectation for random labels.

    `usage` has shape (n_cells, n_programs). A column that is constant or has too many levels gets 0.
    """
    codes, levels = pd.factorize(column.astype(str), use_na_sentinel=False)
    if not 1 < len(levels) <= min(_MAX_LEVELS, len(codes) / _MIN_CELLS_PER_LEVEL):
        return 0.0
    level_means = pd.DataFrame(usage).groupby(codes).transform("mean").to_numpy()
    between_variance = level_means.var(axis=0).sum()
    total_variance = usage.var(axis=0).sum() + 1e-12
    return float(between_variance / total_variance - len(levels) / len(codes))


def _list_candidate_columns(result: ProgramUsageResult) -> list[str]:
    """Return the uniquely named non-numeric columns of `obs`, except the main program and the patients."""
    obs = result.adata.obs
    excluded_columns = [result.keys.classes, *(result.params.get("patient") or ())]
    unique_names = obs.columns[~obs.columns.duplicated(keep=False)]
    names = [name for name in unique_names if isinstance(name, str) and name not in excluded_columns]
    return [name for name in names if obs[name].dtype.kind in "OUTb"]


def select_grouping_columns(result: ProgramUsageResult) -> dict[str, str]:
    """Return the columns of `obs`, such as cell types, that explain the usage best, by the name of their plot."""
    obs = result.adata.obs
    if not result.usage.size:
        return {}
    cell_indices = np.random.default_rng(0).permutation(len(obs))[:_MAX_SAMPLED_CELLS]
    usage = result.usage[cell_indices]
    explained_fractions = {
        name: _compute_explained_fraction(usage, obs[name].iloc[cell_indices])
        for name in _list_candidate_columns(result)
    }
    columns = [name for name, fraction in explained_fractions.items() if fraction > _MIN_EXPLAINED_FRACTION]
    columns.sort(key=lambda name: -explained_fractions[name])
    columns = [name for name in columns if 0 < get_obs_column(result.adata, name).nunique() <= MAX_GROUPS]
    return {
        f"program_usage_{number}": name
        for number, name in enumerate(columns[:_MAX_GROUPING_COLUMNS], start=1)
    }


def _build_patient_context(result: ProgramUsageResult) -> dict[str, Any] | None:
    """Return each patient's fraction of active cells in each program, or None if no patients were named."""
    active_fractions = get_patient_entries(result).get("patients")
    # A patient has one bulk sample or a few, so the table would repeat the usage.
    if active_fractions is None or result.member != "cell":
        return None
    return {
        "columns": result.params.get("patient") or [],
        "n_patients": len(active_fractions),
        "rows": list(active_fractions.head(MAX_GROUPS).iterrows()),
    }


def build_program_context(result: ProgramUsageResult) -> dict[str, Any]:
    """Return the variables of the templates in `templates/programs/`, or in `templates/meta_programs/`."""
    programs = get.programs(result.adata, key=result.keys.record)
    programs["genes"] = [list(result.top_genes[str(index)]) for index in range(result.k)]
    programs["n_active"] = result.is_active.sum(axis=0)
    context = build_outcome_context(result) | {
        "headline": build_program_headline(result),
        "findings": summarize_program_findings(result),
        "programs": programs.to_dict("records"),
        "n_summary_genes": N_SUMMARY_GENES,
        "grouping_columns": select_grouping_columns(result),
    }
    if result.is_recurrent:
        return context | build_meta_program_context(result, N_SUMMARY_GENES)
    return context | {
        "subject": "Gene programs",
        "body_template": "programs/body.html",
        "composition_rows": build_composition_rows(result),
        "patients": _build_patient_context(result),
        "rank_reason": get_rank_reason(result),
        "survey_rows": result.record["survey"].to_dict("records") if "survey" in result.record else [],
    }
