"""The sentences that summarise meta-programs at the top of the report and at the end of a command's output."""

from .._store import ProgramUsageResult
from ._formatting import format_count


def _describe_recurrence(result: ProgramUsageResult) -> list[str]:
    """Return the sentences on the number of meta-programs of a fit, and on the programs that belong to none."""
    fit = result.patient_programs
    patients = format_count(len(fit.patients), "patient")
    min_patients = next(
        stage.parameters["min_patients"] for stage in result.stages if stage.name == "recurrence"
    )
    meta_program_indices = fit.table["meta_program"]
    programs = format_count(len(meta_program_indices), "stable program")
    if not result.k:
        return [
            f"No meta-program was found in {patients}.",
            f"Fitted one by one, they have {programs}, and no program recurs in {min_patients} patients beyond chance.",
        ]
    subject, verb = ("It", "was") if result.k == 1 else ("Each", "were")
    sentences = [
        f"{format_count(result.k, 'meta-program')} {verb} found in {patients}.",
        f"{subject} recurs beyond chance, in at least {min_patients} of them.",
    ]
    if private_count := int((meta_program_indices < 0).sum()):
        predicate = (
            "does not recur, and is not a finding"
            if private_count == 1
            else "do not recur, and are not findings"
        )
        sentences.append(f"Of the patients' own {programs}, {private_count:,} {predicate}.")
    return sentences


def describe_meta_program_fit(result: ProgramUsageResult) -> list[str]:
    """Return the main finding of a fit of meta-programs, followed by the sentences that qualify it."""
    sentences = _describe_recurrence(result)
    if left_out_count := len(result.patient_programs.left_out):
        verb = "was" if left_out_count == 1 else "were"
        sentences.append(
            f"{format_count(left_out_count, 'more patient')} had too few cells, and {verb} left out of the search."
        )
    return sentences
