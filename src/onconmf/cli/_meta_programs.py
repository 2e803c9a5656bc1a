"""The options of `onconmf programs --meta`, and those of a projection on its result."""

from anndata import AnnData

from .._messages import Text
from .._store import ProgramUsageResult
from ..tl._query import select_present_columns
from ._input_files import FILE_COLUMN
from ._option_parsing import NO_PATIENT_COLUMN, OptionValues

_REASON_BY_INAPPLICABLE_OPTION = {
    "n_programs": "the number of meta-programs follows from a test of recurrence",
    "batch": "each patient is fitted alone, so there is no batch effect to remove",
    "covariates": "each patient is fitted alone, on its uncorrected values",
}
_CELL_OBSERVATIONS = ("auto", "cells")


def select_meta_program_options(fit_options: OptionValues) -> OptionValues:
    """Return the arguments of `tl.nmf_meta_programs`. Raise a ValueError if `fit_options` conflict with --meta."""
    options = dict(fit_options)
    if options.get("batch") == []:  # This is "--batch none".
        del options["batch"]
    for name, reason in _REASON_BY_INAPPLICABLE_OPTION.items():
        if name in options:
            template = "{name:option} does not apply to {@meta}: {reason}. Leave it out."
            raise ValueError(Text(template, name=name, reason=reason))
    if options.pop("observations", "auto") not in _CELL_OBSERVATIONS:
        template = (
            "{@meta} needs many single cells of each patient, so {@observations} must be cells or auto. For bulk "
            "samples, leave out {@meta}."
        )
        raise ValueError(Text(template))
    if options.get("patient", NO_PATIENT_COLUMN) == NO_PATIENT_COLUMN:
        template = (
            "{@meta} needs {@patient}, with the column that names each cell's patient. If each of several files is one "
            "patient, that column is {column!r}."
        )
        raise ValueError(Text(template, column=FILE_COLUMN))
    return options


def select_baseline_columns(
    query: AnnData, reference: ProgramUsageResult, patient: str | None, batch: list[str] | None
) -> list[str] | None:
    """Return the `batch` of a projection on meta-programs: the columns whose groups each get their own baseline.

    These are the columns `patient` and `batch`, or without both, the patient columns of `reference` if `query` has
    them. None means that the patients are unknown, so the batches and files stand for them.
    """
    if patient not in (None, NO_PATIENT_COLUMN):
        return list(dict.fromkeys([str(patient), *(batch or ())]))
    if batch is not None:
        return None
    return select_present_columns(query, reference.params.get("patient") or []) or None
