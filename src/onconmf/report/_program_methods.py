"""The sentences of the methods paragraph for gene programs, written from the records of the fit's stages."""

from collections.abc import Mapping
from functools import singledispatch
from typing import Any

from .._stats.camera import INTER_GENE_CORRELATION
from .._stats.enrichment import META_PROGRAM_TAIL
from .._store import ProgramProjectionResult, ProgramUsageResult
from ._bulk_program_methods import describe_bulk_fit
from ._formatting import format_count, join_items
from ._meta_program_methods import describe_meta_program_method, describe_projected_usage
from ._program_headline import format_program_count
from ._program_outcome import get_row_noun

_USAGE_METHOD = "found by non-negative least squares, and scaled to a sum of 1"

type Stages = Mapping[str, Mapping[str, Any]]
"""The parameters of each stage record, by the stage's name."""


def _reconstruct_stages(result: ProgramUsageResult) -> Stages:
    """Return the parameters of a fit that was stored without stage records. Those releases had fixed thresholds."""
    params = result.params
    return {
        "training_set": {"max_cells": 50_000, "n_genes": len(result.model.gene_names)},
        "factorization": {"n_runs": params["n_runs"], "seed": params["rng"]},
        "consensus": {
            "n_programs": result.k,
            "is_given": params["n_programs"] is not None,
            "min_cosine": 0.8,
            "min_stability": 0.5,
            "min_cells": 3,
        },
    }


def _describe_preprocessing(result: ProgramUsageResult, stages: Stages) -> list[str]:
    sentences = [
        f"The values were taken as {note.fields['words']}." for note in result.notes if note.code == "scale"
    ]
    if "empty_droplets" in stages:
        droplets = stages["empty_droplets"]
        criterion = (
            "" if droplets["is_given"] else ", an antimode of that number, were taken as empty droplets and"
        )
        sentences.append(
            f"The {format_count(droplets['n_excluded'], 'barcode')} with fewer than {droplets['min_genes']:,} detected "
            f"genes{criterion} were excluded."
        )
    if stages.get("negative_values", {}).get("handling") == "unlog":
        sentences.append("The logarithm was undone.")
    if any(note.code == "filled" for note in result.notes):
        sentences.append("Missing values were replaced by their gene's mean.")
    for note in result.notes:
        if noun := {"sex_genes": "sex-determined gene", "control_probes": "control probe"}.get(note.code):
            sentences.append(f"The fit excluded {format_count(note.fields['names']['n'], noun)}.")
    corrected_columns = [*(result.params.get("batch") or ()), *(result.params.get("covariates") or ())]
    if corrected_columns:
        sentences.append(
            f"The effects of {', '.join(corrected_columns)} on each gene were estimated by a regression that allowed "
            "for the mix of cells, and were divided out."
        )
    if "batch_refinement" in stages:
        refinement = stages["batch_refinement"]
        components = format_count(refinement["n_components"], "component")
        cells = format_count(refinement["n_cells"], "cell")
        sentences.append(
            f"The batch effects were then estimated again within a multinomial mixture of {components}, "
            f"fitted to {cells}."
        )
    return sentences


def _describe_training_set(result: ProgramUsageResult, stages: Stages) -> list[str]:
    training = stages["training_set"]
    if "n_cells" in training:
        cells = format_count(training["n_cells"], "cell")
        if training["is_subsampled"]:
            cells = f"a random sample of {cells}"
    elif result.record["shape"][0] > training["max_cells"]:
        cells = f"a random sample of at most {training['max_cells']:,} cells"
    else:
        cells = "the cells"
    genes = format_count(training["n_genes"], "gene")
    weighting = "Genes were weighted to equal variance, and cells by their depth and rarity"
    if "weighting" in stages:
        exponents = stages["weighting"]
        weighting += (
            f" (total count to the power {exponents['depth_exponent']:g}, times leverage to the power "
            f"{exponents['leverage_exponent']:g})"
        )
    criterion = "varied most for their level"
    if training.get("uses_coexpression"):
        criterion += " or correlated most with other genes"
    exclusions = []
    if training.get("n_unmeasured_genes"):
        exclusions.append(
            f"The fit excluded {format_count(training['n_unmeasured_genes'], 'gene')} that a group of cells had not "
            "measured. Their scores were computed in the other cells."
        )
    return [
        "Gene programs were found by consensus non-negative matrix factorisation (NMF), after Kotliar et al. 2019, "
        f"with onconmf {result.record['version']}, in {cells} and the {genes} that {criterion}.",
        *exclusions,
        f"{weighting}.",
    ]


def _describe_runs(factorization: Mapping[str, Any]) -> str:
    if "n_components" in factorization:
        subset = (
            f"a random subset of about {factorization['subsample_size']:,} cells or fewer, each drawn with a "
            f"probability that rose with its leverage up to {factorization['max_sampling_probability']:g}, on the "
            f"{factorization['n_components']} leading principal components"
        )
    else:
        subset = "a random subset of the cells on the leading principal components"
    return (
        f"Each of {format_count(factorization['n_runs'], 'run')} (seed {factorization['seed']}) fitted {subset}, by "
        "coordinate descent on the squared error (Cichocki and Phan 2009)."
    )


def _describe_consensus(stages: Stages) -> list[str]:
    consensus = stages["consensus"]
    sentences = [
        "Components were matched between runs, and recurred if their cosine with the consensus was at least "
        f"{consensus['min_cosine']:g}. A program was the median of its recurring components, and stable if at least "
        f"{consensus['min_stability']:.0%} of the runs and {consensus['min_cells']} cells had it."
    ]
    if "signal_rank" in stages:
        sentences.append(
            "With cells and genes scaled to equal variance, the Marchenko–Pastur limit of the noise was exceeded by "
            f"{format_count(stages['signal_rank']['rank'], 'principal component')}, including the mean."
        )
        if stages["signal_rank"].get("is_within_batches"):
            sentences.append("All principal components were those of the variation within batches.")
    subject = f"The number, {format_count(consensus['n_programs'], 'program')},"
    if consensus["is_given"]:
        return [*sentences, f"{subject} was given."]
    return [
        *sentences,
        f"{subject} was the largest found that the principal components above the noise allowed, and at which every "
        "program recurred.",
    ]


@singledispatch
def describe_method(result: ProgramUsageResult) -> list[str]:
    """Return the sentences on how `result` was fitted or projected."""
    if result.member == "sample":
        return describe_bulk_fit(result)
    stages = {stage.name: stage.parameters for stage in result.stages} or _reconstruct_stages(result)
    if result.is_recurrent:
        return _describe_preprocessing(result, stages) + describe_meta_program_method(result)
    return [
        *_describe_preprocessing(result, stages),
        *_describe_training_set(result, stages),
        _describe_runs(stages["factorization"]),
        *_describe_consensus(stages),
        "The background usage that all cells shared was moved into the programs.",
        f"Each cell's usage was {_USAGE_METHOD}. Every gene was scored by its regression on the usage.",
    ]


@describe_method.register
def _describe_projection(result: ProgramProjectionResult) -> list[str]:
    overlap = result.record["overlap"]
    subject = (
        f"With onconmf {result.record['version']}, each {get_row_noun(result)}'s usage of a reference's "
        f"{format_program_count(result)}"
    )
    genes = f"the {overlap['n_found']:,} of its {format_count(overlap['n_used'], 'gene')} that the data had"
    if result.is_recurrent:
        return [f"{subject} was computed on {genes}.", *describe_projected_usage(result)]
    method = _USAGE_METHOD if result.member == "cell" else "found as in its fit"
    note_codes = {note.code for note in result.notes}
    sentence_by_note_code = {
        "known_batches": "Batches of the reference were corrected as in its fit.",
        "new_batches": "New batches were not corrected.",
    }
    return [
        f"{subject} was {method}, on {genes}.",
        *(sentence for code, sentence in sentence_by_note_code.items() if code in note_codes),
    ]


def describe_labels(result: ProgramUsageResult) -> list[str]:
    """Return the sentences on how the fit labelled its programs, or none if it recognised no gene."""
    labelling = next((stage.parameters for stage in result.stages if stage.name == "program_labels"), None)
    patient_labels = list(result.patient_programs.table["label"]) if result.has_patient_programs else []
    if labelling is None or not any(result.labels + result.compartments + patient_labels):
        return []
    n_sets = labelling["n_sets"]
    gene_sets = {
        "bundled": f"{format_count(n_sets, 'marker list')} that come with onconmf and were written by a language model",
        "custom": format_count(n_sets, "gene set"),
        "hallmark": f"{format_count(n_sets, 'hallmark gene set')} of MSigDB (Liberzon et al. 2015)",
    }.get(labelling["source"], f"{format_count(n_sets, 'gene set')} from {labelling['source']}")
    correlation_clause = ""
    if result.member == "sample":
        correlation_clause = (
            f", or correlated with the stromal or immune markers at over {labelling['min_correlation']:g}"
        )
    return [
        f"Programs were labelled by the overlap of their top {join_items(labelling['top_gene_counts'])} genes with "
        f"{gene_sets}, by a one-sided hypergeometric test against {format_count(labelling['n_background'], 'gene')} "
        f"(Bonferroni-corrected p < {labelling['max_p_value']:g}).",
        f"A program was assigned to the tumour unless its genes marked another compartment{correlation_clause}.",
    ]


def describe_gene_set_test(gene_sets: str, n_background_genes: int, is_recurrent: bool) -> str:
    """Return the sentence on the enrichment test. `gene_sets` is a noun phrase, such as "50 gene sets"."""
    tails = f" (set to 0 outside the top and bottom {META_PROGRAM_TAIL:.0%})" if is_recurrent else ""
    return (
        f"In each program, {gene_sets} were compared with the rest of {n_background_genes:,} expressed genes, by "
        "pre-ranked CAMERA (Wu and Smyth 2012) on the normal scores of the genes' ranks within bins of expression"
        f"{tails}, "
        f"with a preset inter-gene correlation of {INTER_GENE_CORRELATION:g} and the Benjamini–Hochberg correction."
    )
