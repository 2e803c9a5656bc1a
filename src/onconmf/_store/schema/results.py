"""The stored format of results, surveys and findings. That of the model is in `model.py`.

The fields map the attributes of the estimators' outputs to stored names. The layouts declare every name that a record
may hold, including those that the functions of `tl` supply. `tests/store/test_stored_names.py` pins them.
"""

import numpy as np
import pandas as pd

from .fields import Field
from .layout import Layout, make_layout

# Attributes

OPTIONS_FIELDS = (
    Field("solver", "solver"),
    Field("solver_options", "solver_options"),
    Field("norm", "norm"),
    Field("gene_filter", "gene_filter"),
    Field("filter_fraction", "filter_fraction"),
    Field("n_runs", "n_runs"),
    Field("max_iter", "max_iter"),
    Field("stop", "stop"),
    Field("tol", "tol"),
    Field("dtype", "dtype"),
    Field("rng", "rng"),
)
"""The engine's `Options`, in the entry "params"."""

CLUSTERING_FIELDS = (
    Field("metrics", "metrics", dict),
    Field("runs", "runs", pd.DataFrame),
    Field("best_run", "best_run"),
    Field("evidence", "evidence", optional=True),
)

SURVEY_FIELDS = (
    Field("table", "table", lambda columns: pd.DataFrame(columns, index=columns["k"])),
    Field("best", "best"),
    Field("evidence", "evidence"),
    Field("also", "also", lambda ranks: np.array(ranks, int)),
    Field("gradient", "is_gradient"),
    Field("reason", "reason"),
)


def _encode_stabilities(stabilities_by_rank: dict[int, np.ndarray]) -> pd.DataFrame:
    rows = [(k, values.min(), values.mean()) for k, values in sorted(stabilities_by_rank.items())]
    return pd.DataFrame(rows, columns=["n_programs", "least_stability", "mean_stability"])


PROGRAM_FIELDS = (
    Field("stability", "stability_"),
    Field("stable", "is_stable_"),
    Field("n_cells", "n_active_cells_"),
    # Meta-programs lack these two.
    Field("n_above_noise", "n_above_noise_", optional=True),
    Field("survey", "stability_by_rank_", _encode_stabilities, optional=True),
)

PROVENANCE_FIELDS = (
    Field("command", "command"),
    Field("source", "source"),
    Field("reading", "reading"),
    Field("selection", "selection"),
    Field("reference", "reference"),
    Field("warnings", "warnings"),
)
"""The entry "provenance", which the command line adds to a record after it is written."""

# Layouts

_HEADER = ("format", "version", "kind", "notes", "messages", "stages", "config")
_IDENTITY = ("id", "class_names", "shape")
_MODEL = ("preparation", "model", "mixing")

_FIT_PARAMS = make_layout(
    *(field.stored_name for field in OPTIONS_FIELDS),
    *("n_components", "chosen", "method", "init", "r_nmf_version"),
    *("scale", "negatives", "balance", "layer", "mask_var", "keep_sex_genes"),
    *("patient", "batch", "covariates", "programs", "programs_key"),
)
_CONSENSUS_METRICS = ("cophenetic", "dispersion", "pac", "silhouette")

_FIT_LAYOUT = make_layout(
    *_HEADER,
    *_IDENTITY,
    *_MODEL,
    *("best_run", "evidence", "n_offered", "joint_id", "excluded_genes", "dominant_genes"),
    "survey",  # A copy of a survey's record, which was checked when it was written, perhaps by an earlier version.
    params=_FIT_PARAMS,
    metrics=make_layout("objective", "rss", "explained_variance", *_CONSENSUS_METRICS),
    runs=make_layout(
        "n_iter", "converged", "agreement", "objective", "view", "solver", "nmf_rank", "n_samples", "n_genes"
    ),
    data_types=make_layout(
        *("data_type", "n_samples", "n_features", "n_used", "scale"),
        *("weight", "explained_variance", "contribution"),
    ),
)

SURVEY_LAYOUT = make_layout(
    *_HEADER,
    *("best", "evidence", "also", "gradient", "reason", "fingerprint", "n_samples"),
    params=_FIT_PARAMS,
    table=make_layout(
        *("k", "evidence", "stability", *_CONSENSUS_METRICS),
        *("explained_variance", "smallest_class", "separation", "p_value"),
    ),
)

_PROJECTION_PARAMS = ("key", "layer", "min_overlap", "replay", "scale", "batch")
_OVERLAP = make_layout("n_found", "n_used", "share")

_PROJECTION_LAYOUT = make_layout(
    *_HEADER,
    *_IDENTITY,
    "n_aligned",
    params=make_layout(*_PROJECTION_PARAMS, "n_components", "align"),
    overlap=_OVERLAP,
    validation=make_layout(
        classes=make_layout(
            *(
                "cluster",
                "n",
                "share",
                "reference_share",
                "agreement",
                "p_value",
                "markers_agreeing",
                "verdict",
            ),
            "reference_evidence",  # Earlier projections lack it.
        ),
        markers=make_layout(
            "cluster", "gene", "symbol", "reference_gene", "reference_effect", "query_effect"
        ),
    ),
)

_PROGRAMS_LAYOUT = make_layout(
    *_HEADER,
    *_IDENTITY,
    *_MODEL,
    *(
        "n_programs",
        "stability",
        "stable",
        "active_above",
        "n_cells",
        "n_above_noise",
        "reason",
        "n_patients",
        "observations",
    ),
    "query_observations",  # Of a projection: whether its own rows are "cells" or "samples".
    *("labels", "compartments"),  # Earlier results lack them.
    *("top_genes", "patients"),  # Tables with a column for each program.
    "recurrent",  # True for meta-programs. Their fit also has the next two entries, and the last two tables.
    *("has_program", "left_out"),
    params=make_layout(
        *_PROJECTION_PARAMS,
        "n_programs",
        "n_runs",
        "n_top_genes",
        "keep_sex_genes",
        "min_genes",
        "observations",
        "mask_var",
        "rng",
        "covariates",
        "patient",
    ),
    signatures=make_layout("program", "gene", "weight"),
    survey=make_layout("n_programs", "least_stability", "mean_stability"),
    # Earlier results lack the last two.
    overlap=make_layout(*_OVERLAP, "unexplained", "reference_unexplained"),
    patient_programs=make_layout("patient", "meta_program", "stability", "active_fraction", "label"),
    patient_program_genes=make_layout("row", "gene"),
)

_SCORES_LAYOUT = make_layout(
    *_HEADER,
    *_IDENTITY,
    *("source", "source_kind", "unit", "query_observations"),
    *("programs_id", "programs_key"),  # Of a fit or model file, whose renamed programs the scores follow.
    params=make_layout("scale", "layer", "n_genes", "min_genes", "batch"),
    programs=make_layout("label", "compartment", "n_genes", "n_measured", "top_genes"),
)

RESULT_LAYOUTS: dict[str, Layout] = {
    "consensus": _FIT_LAYOUT,
    "single": _FIT_LAYOUT,
    "projection": _PROJECTION_LAYOUT,
    "programs": _PROGRAMS_LAYOUT,
    "scores": _SCORES_LAYOUT,
}
"""By the entry "kind". A projection of programs has the kind "programs", and the entry "overlap"."""

_FINDING_HEADER = ("format", "id", "class_sizes")
_ASSOCIATION_COLUMNS = (
    *("column", "type", "test", "n", "statistic", "df", "p_value", "q_value"),
    *("effect_size", "effect_measure", "note"),
)

FINDING_LAYOUTS: dict[str, Layout] = {
    "markers": make_layout(
        *_FINDING_HEADER,
        *("normalize", "scale", "layer"),
        "model_indices",  # Of all genes of the AnnData, if a marker is not in the model.
        table=make_layout(
            *("cluster", "rank", "gene", "loading", "specificity", "log2_fold_change", "direction", "score"),
            *("mean", "mean_others", "model_index"),
            # Tables of version 0.1.0 lack these, and are ranked by loading.
            *("mean_difference", "auc", "fraction_expressed", "fraction_expressed_others"),
            "position",  # In place of "model_index", for format 1 or if a marker is not in the model.
        ),
    ),
    "enrichment": make_layout(
        *_FINDING_HEADER,
        *("n_background", "gene_sets", "n_sets", "data_type"),
        "test",  # "camera". Findings of version 0.1.0 lack it, and used another competitive t test.
        table=make_layout(
            "cluster", "gene_set", "n_genes", "direction", "score", "p_value", "q_value", "top_genes"
        ),
    ),
    "associations": make_layout(
        *_FINDING_HEADER,
        table=make_layout(*_ASSOCIATION_COLUMNS),
    ),
    "survival": make_layout(
        *_FINDING_HEADER,
        *("time", "event", "columns", "messages", "statistic", "df", "p_value"),
        summary=make_layout("cluster", "n", "events", "median", "median_lower", "median_upper"),
        curves=make_layout("cluster", "time", "at_risk", "events", "censored", "survival", "lower", "upper"),
        pairs=make_layout("cluster", "other", "statistic", "p_value", "q_value"),
        cox=make_layout(
            *("term", "level", "cluster", "is_reference", "n", "events"),
            *("hazard_ratio", "lower", "upper", "p_value", "note"),
        ),
    ),
}
"""By the finding's attribute in `Keys`."""

_PROGRAM_FINDING_HEADER = ("format", "id", "checksum", "messages", "patient", "n_patients", "n_rows")

PROGRAM_FINDING_LAYOUTS: dict[str, Layout] = {
    "associations": make_layout(
        *_PROGRAM_FINDING_HEADER,
        table=make_layout("program", *_ASSOCIATION_COLUMNS, "direction", "level"),
    ),
    "survival": make_layout(
        *_PROGRAM_FINDING_HEADER,
        *("time", "event", "columns", "covariates"),
        "tertiles",  # Of each row of "outcomes" in each program.
        table=make_layout(
            *("program", "n", "events", "standard_deviation", "hazard_ratio", "lower", "upper"),
            *("p_value", "q_value", "lrt_p_value", "note"),
        ),
        outcomes=make_layout("time", "event"),
    ),
}
"""The tests of the usage or the scores of programs, by their attribute in `Keys`."""
