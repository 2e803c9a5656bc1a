"""The option `programs` of `nmf_cluster` and `nmf_rank`: its validation, and the programs that it names."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from .._genes.marker_sets import IMMUNE, NORMAL_TISSUE, STROMA, TUMOUR, parse_set_name
from .._messages import Note, Text, WarningNote, truncate_names
from .._programs.config import MAX_PROGRAMS
from .._store import ProgramUsageResult

type Programs = str | int | Iterable[str | int] | None
"""Names, numbers, labels or compartments of gene programs."""

HOST_COMPARTMENTS = (STROMA, IMMUNE, NORMAL_TISSUE)
"""The compartments of a sample's non-malignant cells."""


def parse_compartment(term: str) -> str:
    """Return the compartment that `term` names in any of its spellings, or ""."""
    return "" if ":" in term else parse_set_name(term)[1]


def _parse_term(term: Any) -> str:
    """Return one item of `programs` as text. R passes whole numbers as floats."""
    if isinstance(term, str):
        return str(term)
    if isinstance(term, Real) and not isinstance(term, bool) and float(term).is_integer():
        return str(int(float(term)))
    template = "{@programs} must hold names, numbers, labels or compartments of gene programs, not {term!r}."
    raise ValueError(Text(template, term=term))


def parse_programs(programs: Programs) -> list[str]:
    """Return the distinct items of the option `programs`, which is not None. Raise a ValueError if there is none."""
    items: Any = programs.tolist() if isinstance(programs, np.ndarray) else programs
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        items = [items]
    terms = list(dict.fromkeys(map(_parse_term, items)))
    if not terms:
        raise ValueError(
            Text("{@programs} is empty. Name at least one program, or leave it out to use all genes.")
        )
    return terms


def format_program(result: ProgramUsageResult, index: int) -> str:
    """Return a program's name, followed by its label if it has one, as in "3 (fibroblasts)"."""
    label = result.labels[index]
    return f"{result.names[index]} ({label})" if label else result.names[index]


def _make_unmatched_error(result: ProgramUsageResult, term: str) -> ValueError:
    template = "{@programs} has {term:value}, which is no program's name, label or compartment."
    if parse_compartment(term) and not any(result.compartments):
        template = (
            "{@programs} has {term:value}, but the programs have no compartments, since their genes were not "
            "recognised. Give {#nmf_programs} your own {@gene_sets}, or choose programs by their names."
        )
    elif parse_compartment(term):
        template = "{@programs} has {term:value}, but no program is in that compartment."
    programs = truncate_names((format_program(result, index) for index in range(result.k)), MAX_PROGRAMS)
    return ValueError(Text(template + " The programs are {names:names}.", term=term, names=programs))


def _find_named_program(result: ProgramUsageResult, term: str) -> int | None:
    """Return the index of the program with the name or number `term`, or None. A renamed program keeps its number."""
    for names in (result.names, list(map(str, result.record["class_names"]))):
        if term in names:
            return names.index(term)
    return None


def _find_program_group(result: ProgramUsageResult, term: str) -> tuple[list[int], list[Note]]:
    """Return the indices of the stable programs with the label or compartment `term`, and any warning."""
    compartment = parse_compartment(term)
    if compartment:
        indices = [index for index, name in enumerate(result.compartments) if name == compartment]
    else:
        expected_label = term.strip().casefold()
        indices = [
            index for index, label in enumerate(result.labels) if label and label.casefold() == expected_label
        ]
    notes: list[Note] = []
    if compartment == TUMOUR and not any(result.compartments):
        indices = list(range(result.k))
        template = (
            "The genes were not recognised, so no program could be left out as stroma, immune cells or normal "
            "tissue."
        )
        notes.append(WarningNote("unlabelled_programs", template))
    if not indices:
        raise _make_unmatched_error(result, term)
    stable_indices = [index for index in indices if result.is_stable[index]]
    if not stable_indices:
        template = (
            "{@programs} has {term:value}, but all such programs are unstable: {names:names}. To use them all the "
            "same, give their names."
        )
        raise ValueError(
            Text(template, term=term, names=truncate_names(result.names[index] for index in indices))
        )
    return stable_indices, notes


def find_programs(result: ProgramUsageResult, terms: list[str]) -> tuple[list[int], list[Note]]:
    """Return the sorted indices of the programs of `result` that `terms` name, and the warnings on that choice.

    A name takes precedence over a number, and a number over a label or a compartment.
    """
    if result.is_average:
        template = (
            "{@programs} needs gene programs, but the result {key!r} has only the average {member}: none were found. "
            "Leave out {@programs} to use all genes."
        )
        raise ValueError(Text(template, key=result.keys.record, member=result.member))
    indices: set[int] = set()
    notes: list[Note] = []
    for term in terms:
        named_index = _find_named_program(result, term)
        if named_index is not None:
            indices.add(named_index)
            continue
        group_indices, group_notes = _find_program_group(result, term)
        indices.update(group_indices)
        notes += group_notes
    if unstable_names := [result.names[index] for index in sorted(indices) if not result.is_stable[index]]:
        template = "Some of the chosen programs are unstable, and may follow noise: {names:names}."
        notes.append(WarningNote("unstable_choice", template, names=truncate_names(unstable_names)))
    return sorted(indices), notes
