"""The sentences of the methods paragraph for meta-programs, written from the records of the fit's stages."""

from .._store import ProgramUsageResult
from ._citations import GAVISH_CITATION
from ._formatting import format_count, join_items
from ._stage_text import Parameters

_USAGE_METHOD = (
    "found by non-negative least squares beside a background profile, and sums to 1 only with the usage of that "
    "background"
)
_BASELINE = "the lowest mode of each meta-program's coefficient"


def _describe_patient_fits(result: ProgramUsageResult, stage: Parameters) -> list[str]:
    sentences = [
        f"Meta-programs were sought with onconmf {result.record['version']}, after {GAVISH_CITATION}, with tests in "
        "place of fixed thresholds of overlap.",
        f"Each of {format_count(stage['n_patients'], 'patient')} (by {join_items(result.params['patient'])}) was "
        "fitted alone by consensus non-negative matrix factorisation (NMF; Kotliar et al. 2019), in "
        f"{format_count(stage['n_runs'], 'run')} (seed {stage['seed']}) on up to "
        f"{format_count(stage['n_top_genes'], 'variable gene')}, at or slightly above its number of principal "
        "components beyond the noise.",
        f"These fits had {format_count(stage['n_cells'], 'cell')} in all.",
    ]
    if stage["n_left_out"]:
        sentences.append(
            f"They excluded {format_count(stage['n_left_out'], 'patient')} with fewer than {stage['min_cells']} "
            "distinct cells."
        )
    return [
        *sentences,
        f"Each stable program was represented by up to {stage['n_markers']} top genes.",
    ]


def _describe_recurrence(stage: Parameters, patient_program_count: int) -> list[str]:
    sentences = [
        "Programs of different patients were grouped by average linkage where they shared more genes than random lists "
        f"of equally expressed genes do (Poisson test, p < {stage['max_p_value']:.2g}, which is "
        f"{stage['max_error_rate']:g} with the Bonferroni correction over all pairs of programs).",
        f"This gave {format_count(stage['n_groups'], 'distinct group')}.",
    ]
    if stage["n_groups"]:
        sentences.append(
            "A patient had a group if one of its own programs was a member, or if at least half of the group's genes "
            "varied with the others in its cells (binomial test, with the Bonferroni correction)."
        )
    return [
        *sentences,
        f"A group whose genes varied together in at least {stage['min_patients']} patients was a meta-program, and "
        f"there {'was' if stage['n_programs'] == 1 else 'were'} {stage['n_programs'] or 'none'}.",
        f"The patients had {format_count(patient_program_count, 'stable program')} above the noise or within a "
        "meta-program.",
    ]


def describe_meta_program_method(result: ProgramUsageResult) -> list[str]:
    """Return the sentences on a fit of meta-programs, from the patients' fits to the usage."""
    stages = {stage.name: stage.parameters for stage in result.stages}
    patient_fits = stages["patient_fits"]
    sentences = [
        *_describe_patient_fits(result, patient_fits),
        *_describe_recurrence(stages["recurrence"], patient_fits["n_programs"]),
    ]
    if not result.k:
        return sentences
    sentences += [
        "A gene's score was its correlation with a meta-program, adjusted for the other groups and less that of "
        "similarly expressed genes, and averaged over the patients that had the meta-program.",
        f"Each cell's usage was {_USAGE_METHOD}.",
        f"It was measured from its patient's baseline, {_BASELINE} in that patient's cells.",
    ]
    if {"small_patients", "no_patient"} & {note.code for note in result.notes}:
        sentences.append(
            f"Cells without a patient, or of one with fewer than {patient_fits['min_cells']} cells, were measured "
            "from the mean baseline of the fitted patients."
        )
    return sentences


def describe_projected_usage(result: ProgramUsageResult) -> list[str]:
    """Return the sentences on the usage in a projection of meta-programs, and on its baselines."""
    note_codes = {note.code for note in result.notes}
    sentences = [f"The usage was {_USAGE_METHOD}."]
    if columns := result.params.get("patient"):
        sentences.append(f"It was measured from {_BASELINE} in each patient (by {join_items(columns)}).")
    else:
        sentences.append(f"No patients were named, so it was measured from {_BASELINE} in all the data.")
    if "reference_baseline" in note_codes:
        sentences.append(
            "Cells without a patient, or of one with too few cells, were measured from the reference's baseline."
        )
    return sentences
