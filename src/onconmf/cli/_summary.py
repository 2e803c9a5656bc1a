"""The summary of a result that a command prints when it finishes."""

from functools import singledispatch

import numpy as np

from .._genes.labels import ProgramLabel
from .._store import ClassResult, ProgramUsageResult, Result, ScoreResult
from ..report._formatting import format_count
from ..report._headline import build_class_headline
from ..report._program_headline import build_program_headline, get_program_noun, summarize_program_findings
from ..report._program_outcome import get_row_noun, summarize_outcome
from ..report._programs import N_SUMMARY_GENES
from ..report._scores import build_score_headline, select_listed_programs

_MAX_LISTED_SCORES = 50
"""The number of the hallmark sets. The tables have all programs."""


def _format_label(label: ProgramLabel) -> str:
    """Return the end of a program's line, such as " (stroma: fibroblasts)", or "" if nothing is known of it."""
    description = label.description or label.compartment
    return f" ({description})" if description else ""


@singledispatch
def summarize_result(result: Result | ScoreResult) -> list[str]:
    """Return the headline of `result`, followed by a line for each class or program."""
    raise NotImplementedError(type(result))


def _describe_support(result: ProgramUsageResult, index: int) -> str:
    """Return the clause on the evidence for the program `index`: its stability, or a meta-program's patients."""
    if not result.is_recurrent:
        return f", stability {result.stability[index]:.2f}"
    if not result.has_patient_programs:
        return ""
    has_program = result.patient_programs.has_program[:, index]
    total = f"{len(has_program):,}"
    return f", {has_program.sum():>{len(total)},} of {total} patients"


@summarize_result.register
def _summarize_programs(result: ProgramUsageResult) -> list[str]:
    active_counts = [format_count(count, get_row_noun(result)) for count in result.is_active.sum(axis=0)]
    name_width = max(map(len, result.names), default=0)
    count_width = max(map(len, active_counts), default=0)
    noun = get_program_noun(result).capitalize()
    lines = build_program_headline(result)
    for index, name in enumerate(result.names):
        description = "unstable"
        if result.is_stable[index]:
            description = ", ".join(result.top_genes[str(index)].iloc[:N_SUMMARY_GENES])
            description += _format_label(result.program_labels[index])
        lines.append(
            f"  {noun} {name:>{name_width}}: {active_counts[index]:>{count_width}}"
            f"{_describe_support(result, index)}: {description}"
        )
    return lines + summarize_program_findings(result)


@summarize_result.register
def _summarize_scores(result: ScoreResult) -> list[str]:
    programs = select_listed_programs(result, _MAX_LISTED_SCORES)
    lines = build_score_headline(result)
    for row in programs.to_dict("records"):
        suffix = ", no score" if np.isnan(row["standard_deviation"]) else ""
        label = _format_label(ProgramLabel(row["label"], row["compartment"]))
        name = f"Program {row['program']}" if row["program"].isdecimal() else row["program"]
        lines.append(
            f"  {name}: {row['n_measured']:,} of {format_count(row['n_genes'], 'gene')}{suffix}{label}"
        )
    if len(programs) < result.k:
        lines.append(f"  and {result.k - len(programs):,} more")
    return lines + summarize_outcome(result)


@summarize_result.register
def _summarize_classes(result: ClassResult) -> list[str]:
    class_sizes = result.adata.obs[result.keys.classes][~result.is_alias].value_counts(sort=False)
    class_lines = [f"  Class {name}: {size:,}" for name, size in class_sizes.items()]
    return build_class_headline(result) + class_lines
