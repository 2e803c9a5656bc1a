"""Plots of gene programs: their top genes, and their usage by cells, bulk samples or groups of those."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from .._engine.matrix import Array
from .._messages import Text
from .._obs_columns import get_obs_column, read_column
from .._store import ProgramUsageResult, read_programs
from ._canvas import FONT_SIZE, LINE_HEIGHT, Canvas, apply_style, truncate_text
from ._factors import draw_gene_bars
from ._heatmap import HEATMAP_WIDTH, draw_image
from ._samples import build_binning_matrix, format_sample_count, order_samples_by_class
from ._saving import FilePath
from ._tracks import make_color_scale

MAX_GROUPS = 200
"""The maximum number of distinct values in the column `groupby`."""

_MAX_CELLS = 50_000
_ROW_HEIGHT = 1.25 * LINE_HEIGHT
_WIDE_COLUMN_WIDTH = 0.22
_GENES_PER_ROW_LABEL = 3
_MAX_GENE_LABEL_LENGTH = 15
_MAX_DESCRIPTION_LENGTH = 45


@dataclass(frozen=True)
class UsageImage:
    """The matrix and the texts of `program_usage`."""

    values: Array
    """Shape (n_programs, n_columns). A column is the mean of a group, or of a bin of adjacent cells."""
    group_names: list[str]
    """The name of each column. Empty if the columns are bins of cells."""
    colorbar_title: str
    x_label: str


def programs(
    adata: AnnData,
    programs: int | str | Iterable[int | str] | None = None,
    *,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str = "programs",
    ax: Axes | None = None,
    show: bool | None = None,
    save: FilePath | None = None,
) -> dict[str, Axes] | None:
    """Draw the genes that score highest in each program.

    Each title gives the program's compartment and label, and the percentage of runs that found it, or for a
    meta-program its number of patients. An unstable program is drawn in grey.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_programs` or `tl.nmf_meta_programs`.
    programs
        Only the programs with these names or numbers are drawn. By default, all are drawn.
    n_genes, gene_symbols, key, ax, show, save
        These work as in `loadings`.

    Returns
    -------
    Unless the figure is shown, a dict is returned with the Axes of each program, under `"0"`, `"1"` and so on.
    """
    result = read_programs(adata, key)
    canvas = Canvas(ax)
    axes = draw_gene_bars(canvas, result, programs, n_genes, gene_symbols, "programs")
    return canvas.finish_figure(axes, show, save)


def encode_groups(adata: AnnData, groupby: str) -> tuple[Array, list[str]]:
    """Return each cell's group index, or -1 if missing, and the group names in the order of `read_column`."""
    value_codes, distinct_values = pd.factorize(get_obs_column(adata, groupby))
    value_count = len(distinct_values)
    if not 0 < value_count <= MAX_GROUPS:
        template = (
            "{@groupby} names {name:column}, which has {count:,} different values, but it must have 1 to {max_count}. "
            "Cut a numeric column into ranges first."
        )
        raise ValueError(Text(template, name=groupby, count=value_count, max_count=MAX_GROUPS))

    # One cell per value is enough to determine the order of the values. The last element absorbs the code -1.
    representative_cells = np.zeros(value_count + 1, int)
    representative_cells[value_codes] = np.arange(len(value_codes))
    representative_obs = adata.obs[[groupby]].iloc[representative_cells[:-1]]
    representative_obs = representative_obs.rename_axis(None).set_axis(np.arange(value_count).astype(str))
    column = read_column(AnnData(obs=representative_obs), groupby)

    group_values, group_index_by_code = np.unique(column.values, return_inverse=True)
    if column.levels:
        group_names = [column.levels[int(value)] for value in group_values]
    else:
        group_names = [f"{value:g}" for value in group_values]
    return np.append(group_index_by_code, -1)[value_codes], group_names


def _compute_mean_usage(result: ProgramUsageResult, groupby: str) -> tuple[Array, list[str]]:
    """Return the mean usage in each non-empty group, shape (n_programs, n_groups), and the group names.

    Cells without a value in `obs[groupby]` form a last group, named "missing".
    """
    group_indices, group_names = encode_groups(result.adata, groupby)
    group_indices = np.where(group_indices < 0, len(group_names), group_indices)
    group_names = [*group_names, "missing"]
    group_count = len(group_names)
    group_sizes = np.bincount(group_indices[result.has_usage], minlength=group_count)
    if not group_sizes.any():
        raise ValueError(f"No {result.member} has a usage, so there is nothing to draw.")
    usage_sums = np.array([np.bincount(group_indices, usage, group_count) for usage in result.usage.T])
    is_nonempty = group_sizes > 0
    mean_usage = usage_sums[:, is_nonempty] / group_sizes[is_nonempty]
    return mean_usage, [group_names[index] for index in np.flatnonzero(is_nonempty)]


def build_usage_image(result: ProgramUsageResult, groupby: str | None, rng: Any) -> UsageImage:
    """Return the mean usage by `obs[groupby]`, or if `groupby` is None, the binned usage of the cells."""
    if groupby is not None:
        mean_usage, group_names = _compute_mean_usage(result, groupby)
        return UsageImage(mean_usage, group_names, "Mean usage", truncate_text(groupby))
    cell_order = order_samples_by_class(result, _MAX_CELLS, rng)
    binned_usage = build_binning_matrix(len(cell_order)) @ result.usage[cell_order]
    return UsageImage(binned_usage.T, [], "Usage", format_sample_count(result, len(cell_order)))


def format_program_labels(result: ProgramUsageResult) -> list[str]:
    """Return a text for each program, such as "immune: B cells · MS4A1, CD19, CD22 · 0"."""
    labels = []
    for index, name in enumerate(result.names):
        top_genes = result.top_genes[str(index)].iloc[:_GENES_PER_ROW_LABEL]
        gene_list = ", ".join(truncate_text(gene, _MAX_GENE_LABEL_LENGTH) for gene in top_genes)
        stability_suffix = "" if result.is_stable[index] else " (unstable)"
        description = truncate_text(result.program_labels[index].description, _MAX_DESCRIPTION_LENGTH)
        labels.append(
            " · ".join(filter(None, [description, gene_list + stability_suffix, truncate_text(name)]))
        )
    return labels


def compute_panel_width(group_count: int) -> float:
    """Return the width in inches for `group_count` labelled columns, or for unlabelled cells if it is 0."""
    if not group_count:
        return HEATMAP_WIDTH
    column_width = _WIDE_COLUMN_WIDTH if group_count < 30 else LINE_HEIGHT
    return max(group_count * column_width, 0.6)


def _add_inset_colorbar(ax: Axes, color_scale: ScalarMappable, title: str) -> None:
    """Add a vertical colour bar to the right of `ax`. As an inset, it also works in a figure of the user."""
    width_inches, height_inches = np.array(ax.bbox.size) / ax.figure.dpi
    relative_height = min(1.2 / height_inches, 1)
    bounds = (1 + 0.12 / width_inches, 1 - relative_height, 0.1 / width_inches, relative_height)
    colorbar_ax = ax.inset_axes(bounds)
    ax.figure.colorbar(color_scale, cax=colorbar_ax).set_label(title, fontsize=FONT_SIZE)
    colorbar_ax.spines["outline"].set_linewidth(0.4)
    apply_style(colorbar_ax)


def draw_program_heatmap(
    canvas: Canvas, image: UsageImage, program_labels: list[str], color_scale: ScalarMappable
) -> Axes:
    """Return a new panel that shows `image`, with a row for each of `program_labels`."""
    group_names = image.group_names
    program_count, column_count = image.values.shape
    ax = canvas.add_panel(0, 0, compute_panel_width(len(group_names)), max(_ROW_HEIGHT * program_count, 0.7))
    draw_image(ax, image.values, column_count, cmap=color_scale.cmap, norm=color_scale.norm)
    ax.set_yticks(np.arange(program_count) + 0.5, program_labels)
    rotation = 90 if any(len(name) > 2 for name in group_names) else 0
    ax.set_xticks(np.arange(len(group_names)) + 0.5, map(truncate_text, group_names), rotation=rotation)
    ax.hlines(range(1, program_count), 0, column_count, "white", lw=0.6)
    ax.set(xlabel=image.x_label, ylabel="Program")
    _add_inset_colorbar(ax, color_scale, image.colorbar_title)
    return ax


def program_usage(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str = "programs",
    cmap: Any = "viridis",
    rng: Any = 0,
    ax: Axes | None = None,
    show: bool | None = None,
    save: FilePath | None = None,
) -> Axes | None:
    """Draw a heatmap of the usage of each program, either in each cell or bulk sample, or as its mean in groups.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_programs` or `tl.nmf_meta_programs`, or a projection on one.
    groupby
        The usage is averaged within each value of this column of `adata.obs`, such as the cell type or the patient.
        It can have at most 200 values. By default, the cells or samples are drawn in the order of their main
        program, and neighbours are averaged if there are too many to see.
    rng
        Without `groupby`, at most 50,000 cells are drawn. If there are more, this seed determines the random subset.
    key, cmap, ax, show, save
        These work as in `loadings` and `consensus`.

    Returns
    -------
    Unless the figure is shown, its Axes is returned.
    """
    result = read_programs(adata, key)
    canvas = Canvas(ax)
    image = build_usage_image(result, groupby, rng)
    color_scale = make_color_scale(cmap, 0, float(image.values.max()))
    ax = draw_program_heatmap(canvas, image, format_program_labels(result), color_scale)
    return canvas.finish_figure(ax, show, save)
