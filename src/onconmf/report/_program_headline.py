"""The sentences that summarise gene programs at the top of the report and at the end of a command's output."""

from .._genes.marker_sets import COMPARTMENTS
from .._store import ProgramUsageResult
from ._formatting import format_count, join_items
from ._headline import describe_size_change
from ._meta_program_headline import describe_meta_program_fit
from ._program_outcome import get_row_noun, has_poor_fit, summarize_outcome

_RANK_NOTE_CODES = ("n_programs", "no_programs", "too_many_programs")


def get_rank_reason(result: ProgramUsageResult) -> str:
    """Return the sentence that explains the number of programs."""
    # The text in the record, unlike `result.notes`, spells options as the front end that made the result does.
    note_texts = result.record["notes"].splitlines()
    for note, text in zip(reversed(result.notes), reversed(note_texts), strict=False):
        if note.code in _RANK_NOTE_CODES:
            return str(text)
    return str(result.record.get("reason", ""))


def format_program_count(result: ProgramUsageResult) -> str:
    """Return a phrase such as "4 gene programs" or "1 meta-program"."""
    return format_count(result.k, "meta-program" if result.is_recurrent else "gene program")


def get_program_noun(result: ProgramUsageResult) -> str:
    """Return "program" or "meta-program"."""
    return "meta-program" if result.is_recurrent else result.group


def build_program_headline(result: ProgramUsageResult) -> list[str]:
    """Return the main finding on the programs of `result`, followed by the sentences that qualify it."""
    member = get_row_noun(result)
    n_usable = int(result.has_usage.sum())
    members = format_count(n_usable, member)
    programs = format_program_count(result)
    if has_poor_fit(result):
        verb = "fits" if result.k == 1 else "fit"
        sentences = [f"The reference's {programs} {verb} the {members} badly.", "The usage is unreliable."]
    elif result.is_projection:
        sentences = [f"The usage of the reference's {programs} was found in {members}."]
    elif result.is_recurrent:
        sentences = describe_meta_program_fit(result)
    elif result.params.get("n_programs") is not None:
        sentences = [f"The {members} were described by {programs}.", "That number was given, not chosen."]
    elif result.is_average:
        sentences = [f"No gene programs were found in {members}.", "Their average is listed as one program."]
    else:
        sentences = [f"The {members} use {programs}.", get_rank_reason(result)]

    background_notes = [note for note in result.notes if note.code == "background_program"]
    sentences += background_notes
    n_unstable = result.k - int(result.is_stable.sum()) - len(background_notes)
    if n_unstable == 1:
        sentences.append(f"1 of the {result.k} is unstable, and so not a finding.")
    elif n_unstable > 1:
        sentences.append(f"{n_unstable} of the {result.k} are unstable, and so not findings.")
    n_unusable = result.adata.n_obs - n_usable
    if n_unusable > 0 and any(stage.name == "empty_droplets" for stage in result.stages):
        sentences.append(f"{format_count(n_unusable, 'more barcode')} had too few genes, and got no usage.")
    elif n_unusable > 0:
        sentences.append(
            f"{format_count(n_unusable, f'more {member}')} had no usable values, and got no usage."
        )
    return sentences + describe_size_change(result, member)


def _summarize_compartments(result: ProgramUsageResult) -> list[str]:
    """Return a sentence that counts the stable programs of each compartment, if bulk programs are in several."""
    compartments = [
        name for name, is_stable in zip(result.compartments, result.is_stable, strict=True) if is_stable
    ]
    counts = [f"{compartments.count(name)} {name}" for name in COMPARTMENTS if name in compartments]
    if result.member != "sample" or len(counts) < 2:
        return []
    return [f"By their top genes, the programs fall into compartments: {join_items(counts)}."]


def summarize_program_findings(result: ProgramUsageResult) -> list[str]:
    """Return the sentences that follow the headline: on the compartments, on survival and on annotations."""
    return _summarize_compartments(result) + summarize_outcome(result)
