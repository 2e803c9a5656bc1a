"""The methods paragraph: the data, the fit or projection, and the downstream analyses."""

from typing import Any

import numpy as np

from .. import get
from .._preprocessing.steps import describe_step
from .._store import ProgramUsageResult, ProgramValueResult, Result, ScoreResult
from . import _class_methods, _program_methods
from ._citations import KIM_PARK_CITATION
from ._clinical import build_cox_rows, list_cox_covariates
from ._formatting import format_count
from ._program_outcome import describe_outcome_methods, get_row_noun
from ._provenance import Provenance
from ._scores import describe_score_method


def format_data_shape(result: Result | ScoreResult) -> tuple[str, str]:
    """Return the dimensions of the data at the time of the fit, as in ("38 samples", "5,000 genes")."""
    n_samples, n_features = map(int, result.record["shape"])
    if isinstance(result, ProgramValueResult):
        return format_count(n_samples, get_row_noun(result)), format_count(n_features, "gene")
    feature_noun = "feature" if result.modalities else "gene"
    return format_count(n_samples, result.member), format_count(n_features, feature_noun)


def describe_upstream_steps(result: Result | ScoreResult, provenance: Provenance) -> list[str]:
    """Return the sentences on the transformations and the gene selection that preceded the call of `tl`."""
    if isinstance(result, ScoreResult) or not result.has_model:
        return []
    sentences = [describe_step(step) for step in result.model.preprocessor.earlier_steps_]
    n_genes = result.record["shape"][1]
    n_selected_genes = int(result.record.get("n_offered", n_genes))
    if n_selected_genes != n_genes:
        criterion = provenance.selection or "marked beforehand"
        sentences.append(f"The {format_count(n_selected_genes, 'gene')} {criterion} were used.")
    return sentences


def _describe_markers(result: Result) -> str:
    modality = next(iter(result.modalities.values()), result)
    if "auc" in modality.get_finding("markers")["table"]:
        return (
            "Markers were ranked by their area under the ROC curve for each class against all other samples."
        )
    return (
        f"Markers were ranked by loading, specificity ({KIM_PARK_CITATION}) and correlation with their class."
    )


def _describe_enrichment(result: Result) -> str:
    record = result.get_finding("enrichment")
    n_sets = record["table"]["gene_set"].nunique()
    source = record["gene_sets"]
    if source == "hallmark":
        gene_sets = f"{format_count(n_sets, 'hallmark gene set')} of MSigDB (Liberzon et al. 2015)"
    elif source == "custom":
        gene_sets = format_count(n_sets, "gene set")
    else:
        gene_sets = f"{format_count(n_sets, 'gene set')} from {source}"
    if "test" not in record:
        return (
            f"The genes of {gene_sets} were compared with the rest of {record['n_background']:,} genes by the "
            "competitive t test of onconmf 0.1.0, which allows for correlation between genes, with the "
            "Benjamini–Hochberg correction."
        )
    if isinstance(result, ProgramUsageResult):
        return _program_methods.describe_gene_set_test(gene_sets, record["n_background"], result.is_recurrent)
    return _class_methods.describe_gene_set_test(gene_sets, record["n_background"])


def _describe_associations(result: Result) -> list[str]:
    test_names = get.associations(result.adata, key=result.keys.record)["test"]
    test_names = test_names[test_names != "none"]
    if test_names.empty:
        return []
    return [
        f"Classes were tested against {format_count(len(test_names), 'sample annotation')} "
        f"(tests: {', '.join(sorted(set(test_names)))}), with the Benjamini–Hochberg correction."
    ]


def _describe_cox_model(cox_rows: list[dict[Any, Any]]) -> str:
    reference_class = next(row["level"] for row in cox_rows if row["is_class"] and row["is_reference"])
    covariates = ", ".join(list_cox_covariates(cox_rows))
    adjustment = f"adjusted for {covariates}" if covariates else "without covariates"
    return (
        f"Hazard ratios against class {reference_class}, with 95% Wald intervals, came from a proportional hazards "
        f"model (Cox 1972) with Efron's method for ties, {adjustment}."
    )


def _describe_survival(result: Result) -> list[str]:
    has_log_rank_test = bool(result.adata.uns[result.keys.survival]["df"])
    log_rank_clause = ", and compared by the log-rank test" if has_log_rank_test else ""
    sentences = [f"Survival was estimated by the Kaplan–Meier method{log_rank_clause}."]
    if cox_rows := build_cox_rows(result):
        sentences.append(_describe_cox_model(cox_rows))
    return sentences


def _describe_findings(result: Result) -> list[str]:
    """Return the sentences on the markers, enrichment, associations and survival that are current in `result`."""
    sentences = []
    if result.is_current("markers") and len(np.unique(result.classes[result.classes >= 0])) > 1:
        sentences.append(_describe_markers(result))
    if result.is_current("enrichment"):
        sentences.append(_describe_enrichment(result))
    if isinstance(result, ProgramValueResult):
        return sentences + describe_outcome_methods(result)
    if result.is_current("associations"):
        sentences += _describe_associations(result)
    if result.is_current("survival"):
        sentences += _describe_survival(result)
    return sentences


def build_methods_paragraph(result: Result | ScoreResult, provenance: Provenance) -> str:
    """Return a paragraph for publication, from the stage records, options and findings that `result` holds."""
    samples, genes = format_data_shape(result)
    layer = result.params["layer"]
    layer_clause = f", in the layer {layer!r}" if layer else ""
    sentences = [f"The data were {samples} by {genes}{layer_clause}."]
    sentences += describe_upstream_steps(result, provenance)
    if isinstance(result, ScoreResult):
        return " ".join([*sentences, *describe_score_method(result), *describe_outcome_methods(result)])
    if isinstance(result, ProgramUsageResult):
        sentences += _program_methods.describe_method(result) + _program_methods.describe_labels(result)
    elif result.is_projection:
        sentences += _class_methods.describe_projection(result)
    else:
        sentences += _class_methods.describe_fit(result)
    sentences += _describe_findings(result)
    return " ".join(sentences)
