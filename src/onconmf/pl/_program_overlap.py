"""The heatmap of the overlaps between all patients' programs, in which each meta-program is a block."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from scipy import sparse

from .._engine.matrix import Array
from .._store import ProgramUsageResult, read_programs
from ._canvas import FONT_SIZE, FOREGROUND_COLOR, LINE_HEIGHT, Canvas, truncate_text
from ._heatmap import HEATMAP_WIDTH, PANEL_GAP, draw_image
from ._legends import add_track_legends
from ._palettes import ColorAllocator
from ._samples import build_binning_matrix
from ._saving import FilePath
from ._tracks import MAX_LEVELS, Track, build_categorical_track, make_color_scale

_TRACK_HEIGHT = 0.15
_LABEL_OFFSET = 0.045
"""The distance of the blocks' labels from the matrix, as a fraction of its width."""
_COLOR_QUANTILE = 0.9
"""The colour scale ends at this quantile of the overlaps within the meta-programs."""
_MIN_COLOR_LIMIT = 0.25
"""Two lists of 50 genes with this Jaccard index share 20. A lower limit would make chance overlaps look strong."""


@dataclass(frozen=True)
class OverlapImage:
    """The matrix and the texts of `program_overlap`."""

    values: Array
    """The Jaccard indices, in the order of the plot. Adjacent programs are averaged if there are too many to see."""
    color_limit: float
    patients: list[str]
    """The patient of each program, in that order."""
    block_sizes: list[int]
    block_labels: list[str]
    """Of each meta-program, followed by the programs that belong to none, if there are any."""


def _format_block_label(result: ProgramUsageResult, index: int) -> str:
    description = result.labels[index] or ", ".join(result.top_genes[str(index)].iloc[:3])
    return truncate_text(f"{result.names[index]}: {description}")


def build_overlap_image(result: ProgramUsageResult) -> OverlapImage:
    """Return the overlaps of the patients' programs, sorted by meta-program and then with its most typical first."""
    table = result.patient_programs.table
    if table.empty:
        raise ValueError("No patient has a stable program, so there is nothing to draw.")
    overlaps = result.patient_programs.compute_overlaps().tocoo()
    blocks = np.where(table["meta_program"] < 0, result.k, table["meta_program"])
    row_blocks = blocks[overlaps.row]
    is_within = (
        (row_blocks == blocks[overlaps.col]) & (row_blocks < result.k) & (overlaps.row != overlaps.col)
    )
    order = np.lexsort((-np.bincount(overlaps.row, overlaps.data * is_within, len(blocks)), blocks))
    binning = build_binning_matrix(len(order))
    values = binning @ sparse.csr_array(overlaps)[order][:, order] @ binning.T
    typical_overlap = np.quantile(overlaps.data[is_within], _COLOR_QUANTILE) if is_within.any() else 0

    block_sizes = np.bincount(blocks).tolist()
    labels = [*(_format_block_label(result, index) for index in range(result.k)), "Not recurrent"]
    return OverlapImage(
        values.toarray(),
        max(float(typical_overlap), _MIN_COLOR_LIMIT),
        table["patient"].iloc[order].tolist(),
        block_sizes,
        labels[: len(block_sizes)],
    )


def spread_positions(positions: Array, min_distance: float) -> Array:
    """Return the nearest values to the ascending `positions`, in least squares, that are `min_distance` apart."""
    from scipy.optimize import isotonic_regression

    offsets = min_distance * np.arange(len(positions))
    return np.asarray(isotonic_regression(positions - offsets).x + offsets)


def _label_blocks(ax: Axes, image: OverlapImage, meta_program_count: int) -> None:
    """Frame each meta-program, and write each block's label on the left, with a line to its rows."""
    stops = np.cumsum(image.block_sizes) / len(image.patients)
    sizes = np.diff(stops, prepend=0)
    centres = stops - sizes / 2
    positions = spread_positions(centres, 0.9 * LINE_HEIGHT / HEATMAP_WIDTH)
    for stop, size in zip(stops[:meta_program_count], sizes, strict=False):
        corner = (stop - size, 1 - stop)
        ax.add_patch(
            Rectangle(corner, size, size, transform=ax.transAxes, fill=False, ec=FOREGROUND_COLOR, lw=0.6)
        )
    for label, centre, position in zip(image.block_labels, centres, positions, strict=True):
        line_style: dict[str, Any] = {
            "transform": ax.transAxes,
            "clip_on": False,
            "color": FOREGROUND_COLOR,
            "lw": 0.5,
        }
        ax.plot(
            [-_LABEL_OFFSET + 0.01, 0], [1 - position, 1 - centre], scalex=False, scaley=False, **line_style
        )
        ax.text(
            -_LABEL_OFFSET,
            1 - position,
            label,
            transform=ax.transAxes,
            ha="right",
            va="center",
            size=FONT_SIZE,
        )


def program_overlap(
    adata: AnnData,
    *,
    key: str = "programs",
    cmap: Any = "magma_r",
    show: bool | None = None,
    save: FilePath | None = None,
) -> dict[str, Axes] | None:
    """Draw a heatmap of how many top genes each pair of the patients' programs shares, as their Jaccard index.

    Each meta-program is a framed block. The programs that do not recur come last, and a strip shows each program's
    patient.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_meta_programs`.
    key, cmap, show, save
        These work as in `consensus`.

    Returns
    -------
    Unless the figure is shown, a dict is returned with the Axes `"heatmap"`, `"patients"`, `"colorbar"` and `"legend"`.
    """
    result = read_programs(adata, key, allow_empty=True)
    image = build_overlap_image(result)
    color_scale = make_color_scale(cmap, 0, image.color_limit)
    codes, names = pd.factorize(np.array(image.patients, object), sort=True)
    colors = ColorAllocator(()).allocate_colors(min(len(names), MAX_LEVELS))
    patient_track = build_categorical_track("Patient", codes, list(names), colors)

    canvas = Canvas()
    track_ax = canvas.add_panel(0, 0, HEATMAP_WIDTH, _TRACK_HEIGHT)
    draw_image(track_ax, patient_track.sample_colors[None], len(codes))
    track_ax.set_yticks([0.5], ["Patient"])
    ax = canvas.add_panel(0, _TRACK_HEIGHT + PANEL_GAP, HEATMAP_WIDTH, HEATMAP_WIDTH)
    draw_image(ax, image.values, len(image.values), cmap=color_scale.cmap, norm=color_scale.norm)
    ax.set_xlabel(f"{len(codes):,} programs of {len(names):,} patients")
    _label_blocks(ax, image, result.k)
    matrix_legend = Track("Jaccard index", np.empty(0), color_scale=color_scale, extend="max")
    legend_axes = add_track_legends(
        canvas, [matrix_legend, patient_track], HEATMAP_WIDTH + 0.27, HEATMAP_WIDTH
    )
    axes = dict(zip(("heatmap", "patients", "colorbar", "legend"), (ax, track_ax, *legend_axes), strict=True))
    return canvas.finish_figure(axes, show, save)
