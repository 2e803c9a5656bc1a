"""Plots of the two factors of a result: the usage of the samples, and the loadings of the genes."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._checks import check_count
from .._engine.matrix import Array
from .._messages import Text
from .._obs_columns import as_unique_list
from .._store import ProgramUsageResult, Result, read_any_result
from ._canvas import FOREGROUND_COLOR, LINE_HEIGHT, Canvas, truncate_text
from ._colors import get_class_colors
from ._heatmap import Heatmap
from ._markers import MAX_GENES, get_gene_labels
from ._samples import (
    DEFAULT_MAX_SAMPLES,
    build_binning_matrix,
    compute_usage_fractions,
    order_samples_by_class,
)
from ._saving import FilePath

UNSTABLE_COLOR = "#bbbbbb"
_TITLE_WIDTH = 28
"""In characters. A title can be as wide as its panel with the names of the genes."""


class TopGenes(NamedTuple):
    """The leading genes of one component."""

    component_index: int
    gene_indices: Array
    """Columns of the AnnData, best first."""


def format_component_label(result: Result, name: str) -> str:
    """Return a label such as "Component 0" or "Program 0" for a numeric `name`, and otherwise `name` itself."""
    return f"{result.component_noun.capitalize()} {name}" if name.isdecimal() else truncate_text(name)


def format_component_title(result: Result, component_index: int) -> str:
    """Return the label of a component, followed for a program by lines on its compartment and its stability."""
    label = format_component_label(result, result.names[component_index])
    if not isinstance(result, ProgramUsageResult):
        return label
    prefix = "" if result.is_stable[component_index] else "unstable, "
    description = truncate_text(result.program_labels[component_index].description, 2 * _TITLE_WIDTH)
    stability = f"{prefix}in {result.stability[component_index]:.0%} of runs"
    if result.has_patient_programs:
        has_program = result.patient_programs.has_program[:, component_index]
        stability = f"in {has_program.sum():,} of {len(has_program):,} patients"
    return "\n".join([label, *textwrap.wrap(description, _TITLE_WIDTH), stability])


def usage(
    adata: AnnData,
    color: str | Iterable[str] | None = None,
    *,
    key: str = "nmf",
    normalize: bool = True,
    cmap: Any = "viridis",
    max_samples: int = DEFAULT_MAX_SAMPLES,
    rng: Any = 0,
    show: bool | None = None,
    save: FilePath | None = None,
) -> dict[str, Axes] | None:
    """Draw a heatmap of how much each sample uses each component, with the samples grouped by class.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_cluster`, `tl.nmf`, `tl.nmf_programs` or `tl.nmf_project`.
    normalize
        If true, each sample's usage is scaled to sum to 1. This has no effect on meta-programs, or on a single
        component.
    color, key, cmap, max_samples, rng, show, save
        These work as in `consensus`.

    Returns
    -------
    Unless the figure is shown, its Axes are returned in a dict, as by `consensus`.
    """
    result = read_any_result(adata, key)
    sample_order = order_samples_by_class(result, max_samples, rng)
    heatmap = Heatmap(result, sample_order, color)
    if normalize and result.has_usage_shares:
        values = compute_usage_fractions(result, sample_order)
        colorbar_title = "Share of usage"
        vmax = 1.0
    else:
        values = result.usage[sample_order]
        colorbar_title = "Usage"
        vmax = float(values.max()) or 1.0
    image = (build_binning_matrix(len(values)) @ values).T
    height = max(LINE_HEIGHT * 1.2 * result.k, min(0.4 * result.k, 2.0))
    ax = heatmap.draw_panels(image, height, colorbar_title, cmap, (0, vmax))
    ax.set_yticks(np.arange(result.k) + 0.5, [format_component_label(result, name) for name in result.names])
    heatmap.draw_class_separators()
    return heatmap.finish_figure(show, save)


def select_top_genes(
    result: Result, components: Any, n_genes: int, option_name: str = "components"
) -> dict[str, TopGenes]:
    """Return the top `n_genes` of each of the `components`, keyed by the name or index that requested it.

    None selects all components. `option_name` is what the error calls `components`.
    """
    gene_count = check_count("n_genes", n_genes, 1, MAX_GENES)
    requested_components = result.names if components is None else as_unique_list(components)
    requested_names = [str(component) for component in requested_components]
    # A class name takes precedence over an index with the same spelling.
    index_by_name = {str(index): index for index in range(result.k)}
    index_by_name |= {name: index for index, name in enumerate(result.names)}
    if not requested_names or not set(requested_names) <= set(index_by_name):
        template = "{option:option} must be among 0 to {max_index}, or name {groups}, not {value:value}."
        raise ValueError(
            Text(template, option=option_name, max_index=result.k - 1, groups=result.groups, value=components)
        )
    ranked_genes = result.rank_genes(gene_count)
    top_genes = {}
    for name in requested_names:
        component_index = index_by_name[name]
        top_genes[name] = TopGenes(component_index, ranked_genes[:, component_index])
    return top_genes


def draw_gene_bars(
    canvas: Canvas,
    result: Result,
    components: Any,
    n_genes: int,
    gene_symbols: str | None,
    option_name: str = "components",
) -> dict[str, Axes]:
    """Draw a bar chart of the top loadings of each of the `components`, and return the panels.

    The keys of the result, and `option_name`, are those of `select_top_genes`.
    """
    top_genes = select_top_genes(result, components, n_genes, option_name)
    gene_labels = get_gene_labels(result.adata, gene_symbols)
    colors = get_class_colors(result)
    max_gene_count = max(len(genes.gene_indices) for genes in top_genes.values())
    panels = canvas.add_panel_grid(len(top_genes), 1.3, LINE_HEIGHT * max_gene_count, option_name)
    axes = dict(zip(top_genes, panels, strict=True))
    for name, ax in axes.items():
        component_index, gene_indices = top_genes[name]
        color = colors[component_index] if result.is_stable[component_index] else UNSTABLE_COLOR
        y_positions = np.arange(len(gene_indices))
        ax.barh(y_positions, result.loadings[gene_indices, component_index], 0.75, color=color)
        ax.axvline(0, color=FOREGROUND_COLOR, linewidth=0.8)
        ax.set_yticks(y_positions, map(truncate_text, gene_labels[gene_indices]))
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        ax.xaxis.set(major_locator=MaxNLocator(3, steps=[1, 2, 5, 10]), major_formatter="{x:g}")
        ax.set(
            ylim=(len(gene_indices) - 0.4, -0.6),
            title=format_component_title(result, component_index),
            xlabel=result.loading_noun.capitalize(),
        )
    return axes


def loadings(
    adata: AnnData,
    components: int | str | Iterable[int | str] | None = None,
    *,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str = "nmf",
    ax: Axes | None = None,
    show: bool | None = None,
    save: FilePath | None = None,
) -> dict[str, Axes] | None:
    """Draw the loadings of the genes that set each component apart.

    These are the genes with the highest loadings among those whose loading is over twice that in any other component.
    If there are too few, the genes with the next highest ratios follow. If loadings can be negative, genes are chosen
    by how far their loading is from those in the other components, in either direction.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_cluster` or `tl.nmf`. Gene programs are drawn as by `programs`.
    components
        Only the components with these names or numbers are drawn. By default, all are drawn.
    n_genes
        This many genes, at most 100, are drawn for each component.
    gene_symbols
        The genes are labelled with this column of `adata.var`. By default, their symbols are used where known.
    key
        The result is read from this key.
    ax
        A single component is drawn into this matplotlib Axes. By default, a new figure is created.
    show
        If true, the figure is shown. If false, its Axes are returned.
    save
        The figure is written to this file, such as `"figure.pdf"`.

    Returns
    -------
    Unless the figure is shown, a dict is returned with the Axes of each component, under `"0"`, `"1"` and so on.
    """
    canvas = Canvas(ax)
    result = read_any_result(adata, key)
    axes = draw_gene_bars(canvas, result, components, n_genes, gene_symbols)
    return canvas.finish_figure(axes, show, save)
