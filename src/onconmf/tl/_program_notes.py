"""The notes of `nmf_programs` on the number of programs, and on those that are not findings."""

from typing import Any

import numpy as np
import pandas as pd

from .._messages import Note, WarningNote, truncate_names
from .._programs.base import ProgramEstimator
from .._programs.config import ProgramConfig
from .._programs.usage import find_rows_with_usage
from .._store.labels import name_new_programs


def _describe_given_count(k: int, n_above_noise: int) -> Note:
    """Return a note on the user's number of programs `k`, or a warning if it exceeds the signal rank."""
    if k <= n_above_noise:
        template = "The number of programs, {k}, was given. The noise allows so many."
        return Note("n_programs", template, k=k, n_above=n_above_noise)
    template = (
        "Only {n_above} programs stand above the noise, so some of the {k} follow noise or split a real one. "
        "Leave out {@n_programs} to have their number recommended."
    )
    return WarningNote("too_many_programs", template, k=k, n_above=n_above_noise)


def _describe_selected_count(k: int, n_above_noise: int, member: str) -> Note:
    """Return a note on the selected number of programs `k`, or a warning if it is 1."""
    if k == 1:
        template = (
            "No programs were found that recur in most runs, although {n_above} stand above the noise. To see those, "
            "set {@n_programs}."
        )
        return WarningNote("no_programs", template, k=k, n_above=n_above_noise)
    template = (
        "{k} programs are recommended: {n_above} stand above the noise, and at {k} each recurs in most runs."
    )
    if member == "sample":
        template = (
            "{k} programs are recommended: at least {n_above} patterns stand above the noise, and of the strongest, "
            "these recur in most runs and differ in their top genes."
        )
    if k < n_above_noise:
        template += " To see more, set {@n_programs}."
    return Note("n_programs", template, k=k, n_above=n_above_noise)


def describe_program_count(
    estimator: ProgramEstimator, requested_count: int | None, member: str, has_batches: bool
) -> Note:
    """Return the note that is stored as the `reason` for the number of programs. `member` is "cell" or "sample"."""
    k = estimator.model_.k
    if estimator.n_above_noise_ == 1 and requested_count != 1:
        template = f"No programs were found: the {member}s differ by no more than noise"
        if has_batches:
            template += f" within batches. If each batch is one kind of {member}, leave out {{@batch}}"
        return WarningNote("no_programs", template + ".", k=k, n_above=1)
    if requested_count is None:
        return _describe_selected_count(k, estimator.n_above_noise_, member)
    return _describe_given_count(k, estimator.n_above_noise_)


def make_fit_notes(estimator: ProgramEstimator, row_names: pd.Index, member: str) -> list[Note]:
    """Return notes on the programs that are not findings, and on empty cells. `member` is "cell" or "sample"."""
    notes: list[Note] = []
    if estimator.background_indices_:
        template = (
            "Program {names:names} is the background: the part of a sample that is none of the other programs. It has "
            "no marker genes, so it is not a finding."
        )
        names = truncate_names(name_new_programs(estimator.background_indices_))
        notes.append(Note("background_program", template, names=names))
    unstable_programs = np.setdiff1d(np.flatnonzero(~estimator.is_stable_), estimator.background_indices_)
    if unstable_programs.size:
        template = (
            "These programs are not findings, since they follow noise, or fewer than half of the runs or fewer than "
            f"{{n}} {member}s have them: {{names:names}}. Try a smaller {{@n_programs}}, or leave it out."
        )
        names = truncate_names(name_new_programs(unstable_programs))
        notes.append(WarningNote("unstable_programs", template, n=ProgramConfig.min_cells, names=names))
    return notes + (report_rows_without_usage(estimator, row_names) if member == "cell" else [])


def report_rows_without_usage(estimator: ProgramEstimator, row_names: pd.Index) -> list[Note]:
    """Return a warning on the cells that have no usage, if there are any."""
    has_usage = find_rows_with_usage(estimator.usage_, estimator.background_usage_)
    if has_usage.all():
        return []
    template = "Cells without a count in the genes in use have no usage: {names:names}."
    return [WarningNote("no_usage", template, names=truncate_names(row_names[~has_usage]))]


def report_single_patient_programs(patient_entries: dict[str, Any]) -> list[Note]:
    """Return a note on the programs that are active in only one of several patients, if there are any."""
    if len(patient_entries.get("patients", ())) < 2:
        return []
    programs = np.flatnonzero(patient_entries["n_patients"] == 1)
    if not programs.size:
        return []
    template = (
        "These programs are active in one patient alone, as a tumour's own copy-number changes are: {names:names}. "
        "To find what tumours share, fit the malignant cells by themselves, with {#nmf_meta_programs} or with "
        "the patient as {@batch}."
    )
    return [Note("one_patient", template, names=truncate_names(name_new_programs(programs)))]
