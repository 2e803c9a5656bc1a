"""The values, labels and colours of the heatmaps of `pl`, for R to draw.

The parameters of each `build_*_data` function after the first are options of R's `nmfPlot`, and the keys of its
result are read by name in R. Class indices in a result are 1-based.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from ... import get
from ..._checks import check_count
from ..._cluster.consensus import compute_consensus_matrix
from ..._engine.matrix import Array
from ..._obs_columns import Column, read_column
from ..._store import ClassResult, ProgramUsageResult, ProgramValueResult, Result, ScoreResult
from ...pl._associations import build_effect_matrix
from ...pl._canvas import truncate_text
from ...pl._choose_tracks import choose_tracks
from ...pl._colors import get_class_colors, read_stored_colors
from ...pl._consensus import read_consensus_runs
from ...pl._dendrogram import build_dendrogram
from ...pl._enrichment import SIGNIFICANCE_LEVEL, build_score_matrix
from ...pl._factors import format_component_label
from ...pl._markers import build_marker_rows
from ...pl._palettes import ColorAllocator
from ...pl._program_overlap import build_overlap_image
from ...pl._programs import UsageImage, build_usage_image, format_program_labels
from ...pl._samples import (
    DEFAULT_MAX_SAMPLES,
    build_binning_matrix,
    compute_usage_fractions,
    format_sample_count,
    order_samples_by_class,
    select_shown_samples,
)
from ...pl._scores import build_score_image
from ...pl._tracks import MAX_LEVELS, Track, build_annotation_tracks, build_categorical_track

_DEFAULT_MAX_CONSENSUS_SAMPLES = 1_000
"""This is below the default of `pl.consensus`, because R draws every pair instead of binning adjacent samples."""


def _list_legend_labels_by_sample(column: Column, sample_order: Array, legend_labels: list[str]) -> list[str]:
    """Return the label of each sample's legend entry.

    `legend_labels` ends with an entry for the pooled rare levels and one for missing values, if these occur.
    """
    codes = column.values[sample_order]
    pooled_index = -2 if np.isnan(codes).any() else -1
    sample_labels = []
    for code in codes:
        if np.isnan(code):
            sample_labels.append(legend_labels[-1])
            continue
        level = column.levels[int(code)]
        sample_labels.append(level if level in legend_labels else legend_labels[pooled_index])
    return sample_labels


def _encode_track(result: Result, track: Track, sample_order: Array) -> dict[str, Any]:
    """Return the values of `track`, with a colour for each of its "breaks" if numeric, or else of its "levels"."""
    column = read_column(result.adata, track.name)
    if track.color_scale is not None:
        breaks = np.linspace(*track.color_scale.get_clim(), 9)
        return {
            "name": track.name,
            "values": column.values[sample_order],
            "breaks": breaks,
            "colors": [to_hex(color) for color in track.color_scale.to_rgba(breaks)],
        }
    legend_labels = [label for label, _ in track.legend_entries]
    return {
        "name": track.name,
        "values": _list_legend_labels_by_sample(column, sample_order, legend_labels),
        "levels": legend_labels,
        "colors": [to_hex(color) for _, color in track.legend_entries],
    }


def _build_sample_annotations(result: Result, sample_order: Array, track_names: Any) -> dict[str, Any]:
    """Return the entries that all heatmaps with a column for each sample have in common."""
    tracks = build_annotation_tracks(result.adata, track_names, sample_order, get_class_colors(result))
    return {
        "samples": result.adata.obs_names[sample_order],
        "classes": result.classes[sample_order] + 1,
        "tracks": [_encode_track(result, track, sample_order) for track in tracks],
        "caption": format_sample_count(result, len(sample_order)),
    }


def build_consensus_data(
    result: Result,
    color: Any = None,
    dendrogram: bool = True,
    max_samples: int = _DEFAULT_MAX_CONSENSUS_SAMPLES,
    rng: Any = 0,
) -> dict[str, Any]:
    """Return the data of `pl.consensus`. "tree" has four (x, y) rows for each link of the dendrogram, or is None."""
    _, run_classes = read_consensus_runs(result.adata, result.keys.record)
    max_samples = check_count("max_samples", max_samples, 2, DEFAULT_MAX_SAMPLES)
    sample_indices = select_shown_samples(result, max_samples, rng)
    sample_order, links = build_dendrogram(result, run_classes, sample_indices)
    return _build_sample_annotations(result, sample_order, color) | {
        "values": compute_consensus_matrix(run_classes[sample_order].T),
        "tree": np.concatenate(links) if dendrogram and links else None,
    }


def build_usage_data(
    result: Result,
    color: Any = None,
    normalize: bool = True,
    max_samples: int = DEFAULT_MAX_SAMPLES,
    rng: Any = 0,
) -> dict[str, Any]:
    """Return the data of `pl.usage`. "shares" is whether each column of "values", shape (k, n_samples), sums to 1."""
    sample_order = order_samples_by_class(result, max_samples, rng)
    is_normalized = bool(normalize and result.has_usage_shares)
    usage = compute_usage_fractions(result, sample_order) if is_normalized else result.usage[sample_order]
    return _build_sample_annotations(result, sample_order, color) | {
        "values": usage.T,
        "rows": [format_component_label(result, name) for name in result.names],
        "shares": is_normalized,
    }


def _build_marker_heatmap(
    result: ClassResult, sample_order: Array, track_names: Any, n_genes: int | None, gene_symbols: str | None
) -> dict[str, Any]:
    """Return z-scores as "values", shape (n_markers, n_samples), and the class of each marker as "marked"."""
    rows = build_marker_rows(result, sample_order, n_genes, gene_symbols)
    return _build_sample_annotations(result, sample_order, track_names) | {
        "values": rows.z_scores.T,
        "rows": [truncate_text(label) for label in rows.labels],
        "marked": rows.classes + 1,
    }


def build_marker_data(
    result: ClassResult,
    color: Any = None,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    max_samples: int = DEFAULT_MAX_SAMPLES,
    rng: Any = 0,
) -> dict[str, Any]:
    """Return the data of `pl.markers`."""
    sample_order = order_samples_by_class(result, max_samples, rng)
    return _build_marker_heatmap(result, sample_order, color, n_genes, gene_symbols)


def build_overview_data(
    result: ClassResult,
    color: Any = None,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    max_samples: int = DEFAULT_MAX_SAMPLES,
    rng: Any = 0,
) -> dict[str, Any]:
    """Return the data of `pl.overview`: that of `pl.markers`, and each sample's "confidence" or None."""
    confidence = result.get_measure("confidence") if result.k > 1 else None
    sample_order = order_samples_by_class(result, max_samples, rng, confidence)
    track_names = choose_tracks(result) if color is None else color
    heatmap_data = _build_marker_heatmap(result, sample_order, track_names, n_genes, gene_symbols)
    return heatmap_data | {"confidence": None if confidence is None else confidence[sample_order]}


def _encode_program_image(image: UsageImage, row_labels: list[str]) -> dict[str, Any]:
    """Return the entries of a heatmap of programs. "columns" labels the groups, and is None if there are none."""
    return {
        "values": image.values,
        "rows": row_labels,
        "columns": [truncate_text(name) for name in image.group_names] or None,
        "title": image.colorbar_title,
        "caption": image.x_label,
    }


def build_program_usage_data(
    result: ProgramUsageResult, groupby: str | None = None, rng: Any = 0
) -> dict[str, Any]:
    """Return the data of `pl.program_usage`."""
    return _encode_program_image(build_usage_image(result, groupby, rng), format_program_labels(result))


def _encode_patient_track(result: ProgramUsageResult, patients: Array) -> dict[str, Any]:
    """Return the entries of `_encode_track` for the names `patients`, in the patient column's colours if it has any."""
    codes, unique_names = pd.factorize(patients, sort=True)
    names = list(unique_names)
    stored_colors = read_stored_colors(result.adata, result.params["patient"][0])
    if set(names) <= set(stored_colors):
        colors = [stored_colors[name] for name in names]
    else:
        colors = ColorAllocator(()).allocate_colors(min(len(names), MAX_LEVELS))
    track = build_categorical_track("Patient", codes, names, colors)
    legend_labels = [label for label, _ in track.legend_entries]
    return {
        "name": track.name,
        # The last entry pools the patients that have no colour of their own.
        "values": [name if name in legend_labels else legend_labels[-1] for name in patients],
        "levels": legend_labels,
        "colors": [to_hex(color) for _, color in track.legend_entries],
    }


def build_program_overlap_data(result: ProgramUsageResult) -> dict[str, Any]:
    """Return the data of `pl.program_overlap`, whose colour scale ends at "limit".

    "blocks" has each row's index in "block_labels". The first "meta_program_count" blocks are the meta-programs.
    A row that averages several programs has the block and the patient of the first.
    """
    image = build_overlap_image(result)
    patients = np.array(image.patients, object)
    first_programs = build_binning_matrix(len(patients)).argmax(axis=1)
    blocks = np.repeat(np.arange(len(image.block_sizes)), image.block_sizes)
    return {
        "values": image.values,
        "limit": image.color_limit,
        "blocks": blocks[first_programs] + 1,
        "block_labels": image.block_labels,
        "meta_program_count": result.k,
        "tracks": [_encode_patient_track(result, patients[first_programs])],
        "caption": f"{len(patients):,} programs of {len(set(patients)):,} patients",
    }


def build_score_heatmap_data(result: ScoreResult, groupby: str | None, programs: Any) -> dict[str, Any]:
    """Return the data of the heatmap of `pl.scores`, whose colour scale runs from minus "limit" to "limit"."""
    image = build_score_image(result, groupby, programs)
    return _encode_program_image(image, image.program_labels) | {"limit": image.color_limit}


def build_association_data(result: Result | ProgramValueResult, columns: Any = None) -> dict[str, Any]:
    """Return the data of `pl.associations`. "signed" is whether each column's effects have a direction."""
    matrix = build_effect_matrix(result, columns)
    return {
        "values": matrix.effects,
        "rows": matrix.row_labels,
        "columns": matrix.column_labels,
        "signed": matrix.is_signed.all(axis=0),
        "significant": matrix.is_significant,
        "level": SIGNIFICANCE_LEVEL,
        "caption": matrix.caption,
    }


def build_enrichment_data(result: Result, sets: Any = None, n_sets: int | None = None) -> dict[str, Any]:
    """Return the data of `pl.enrichment`. `sets` selects the rows, because `gene_sets` is an option of the test."""
    matrix = build_score_matrix(get.enrichment(result.adata, key=result.keys.record), sets, n_sets)
    class_indices = [result.names.index(name) for name in matrix.class_names]
    return {
        "values": matrix.scores,
        "rows": matrix.set_labels,
        "columns": matrix.class_names,
        "significant": matrix.is_significant,
        "level": SIGNIFICANCE_LEVEL,
        "limit": matrix.color_limit,
        "stable": result.is_stable[class_indices],
    }
