"""Selection of the report's plots, and their rendering as inline SVG images and as PDF files."""

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, singledispatch
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from .. import pl
from .._store import ClassResult, ProgramUsageResult, ProgramValueResult, Result, ScoreResult
from ..pl._choose_tracks import choose_tracks
from ..pl._colors import get_class_colors
from ..pl._programs import MAX_GROUPS
from ..pl._ranks import draw_rank_flow, draw_rank_survey
from ._clinical import build_cox_rows
from ._composition import compute_composition, draw_composition
from ._program_outcome import has_association_tests, list_prognostic_programs, read_hazard_table
from ._programs import MAX_PLOTTED_PROGRAMS, select_grouping_columns
from ._scores import select_listed_programs

type PlotFunction = Callable[..., Any]
"""Takes `show=False`, and returns an Axes or a dict of them."""

_CSS_PIXELS_PER_INCH = 96
_DISPLAY_SCALE = 1.15
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_RC_PARAMS: dict[Any, Any] = {"svg.hashsalt": "onconmf", "svg.image_inline": True}


@dataclass(frozen=True)
class InlineImage:
    """An SVG image for an `<img>` element. Its size is in CSS pixels."""

    data_uri: str
    width: int
    height: int


def has_expression_values(result: Result) -> bool:
    """Return whether the AnnData still holds the fitted layer and at least one of the fitted genes."""
    if result.modalities:
        return all(has_expression_values(modality) for modality in result.modalities.values())
    layer = result.params["layer"]
    if not result.has_model:
        return False
    has_matrix = layer in result.adata.layers if layer else result.adata.X is not None
    return has_matrix and bool(result.is_gene_used.any())


@singledispatch
def _select_plots(result: Result | ScoreResult) -> dict[str, PlotFunction]:
    """Return the function that draws each plot of the report, by the plot's name."""
    raise NotImplementedError(type(result))


@_select_plots.register
def _select_class_plots(result: ClassResult) -> dict[str, PlotFunction]:
    def bind_result(plot: PlotFunction, **options: Any) -> PlotFunction:
        return partial(plot, result.adata, key=result.keys.record, **options)

    plots = {}
    if result.k > 1 and result.class_sizes.any():
        tracks = choose_tracks(result)
        has_overview = result.is_current("markers") and has_expression_values(result)
        plots["usage"] = bind_result(pl.usage, color=None if has_overview else tracks)
        if has_overview:
            plots["overview"] = bind_result(pl.overview, color=tracks)
        if result.runs is not None:
            plots["consensus"] = bind_result(pl.consensus, color=tracks)
            plots["silhouette"] = bind_result(pl.silhouette)
    if result.is_current("survival"):
        plots["survival"] = bind_result(pl.survival)
        if build_cox_rows(result):
            plots["hazard_ratios"] = bind_result(pl.hazard_ratios)
    if result.is_current("enrichment"):
        plots["enrichment"] = bind_result(pl.enrichment)
    survey = result.survey
    if survey is not None and len(survey.table) > 1:
        plots["rank_survey"] = partial(draw_rank_survey, survey)
        if result.k > 1:
            plots["rank_flow"] = partial(draw_rank_flow, result.adata, result.keys.record, survey)
    return plots


def _find_plottable_patient_column(result: ProgramUsageResult) -> str | None:
    """Return the column of `obs` that names the cells' patients, if there is exactly one and `pl` can group by it."""
    columns = result.params.get("patient") or []
    if result.member != "cell" or len(columns) != 1 or columns[0] not in result.adata.obs:
        return None
    n_patients = result.adata.obs[columns[0]].nunique()
    return columns[0] if 0 < n_patients <= MAX_GROUPS else None


def _select_outcome_plots(result: ProgramValueResult) -> dict[str, PlotFunction]:
    """Return the forest plot, the curves of the most prognostic programs, and the heatmap of associations."""
    adata = result.adata
    key = result.keys.record
    plots: dict[str, PlotFunction] = {}
    hazards = read_hazard_table(result)
    if hazards is not None and hazards["p_value"].notna().any():
        plots["hazard_ratios"] = partial(pl.hazard_ratios, adata, key=key)
    for number, name in enumerate(list_prognostic_programs(result), start=1):
        plots[f"survival_{number}"] = partial(pl.survival, adata, key=key, program=name)
    if has_association_tests(result):
        plots["associations"] = partial(pl.associations, adata, key=key)
    return plots


@_select_plots.register
def _select_score_plots(result: ScoreResult) -> dict[str, PlotFunction]:
    programs = select_listed_programs(result, MAX_PLOTTED_PROGRAMS).dropna(subset="standard_deviation")
    plots = _select_outcome_plots(result)
    if len(programs):
        plots["scores"] = partial(
            pl.scores, result.adata, programs=list(programs["program"]), key=result.keys.record
        )
    return plots


@_select_plots.register
def _select_program_plots(result: ProgramUsageResult) -> dict[str, PlotFunction]:
    adata = result.adata
    key = result.keys.record
    plots: dict[str, PlotFunction] = {}
    if result.has_patient_programs and len(result.patient_programs.table):
        plots["program_overlap"] = partial(pl.program_overlap, adata, key=key)
    if result.is_average or not result.k:
        return plots
    plots |= _select_outcome_plots(result)
    composition = compute_composition(result)
    if composition is not None:
        plots["composition"] = partial(draw_composition, composition)
    if result.class_sizes.any():
        plots["program_usage"] = partial(pl.program_usage, adata, None, key=key)
        for plot_name, column in select_grouping_columns(result).items():
            plots[plot_name] = partial(pl.program_usage, adata, column, key=key)
        patient_column = _find_plottable_patient_column(result)
        if patient_column is not None:
            plots["program_usage_by_patient"] = partial(pl.program_usage, adata, patient_column, key=key)
    if result.keys.loadings in adata.varm and adata.n_vars and result.k <= MAX_PLOTTED_PROGRAMS:
        plots["programs"] = partial(pl.programs, adata, key=key)
    if result.is_current("enrichment"):
        plots["enrichment"] = partial(pl.enrichment, adata, key=key)
    return plots


def _write_pdf(figure: Figure, path: Path) -> None:
    # Rendering into memory confines a full disk to one plain write. Omitting the date makes the bytes reproducible.
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(buffer.getvalue())


def _encode_image(figure: Figure) -> InlineImage:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    svg = _INVALID_XML_CHARACTERS.sub("\ufffd", buffer.getvalue())
    payload = b64encode(svg.encode()).decode()
    width, height = _CSS_PIXELS_PER_INCH * _DISPLAY_SCALE * figure.get_size_inches()
    return InlineImage(f"data:image/svg+xml;base64,{payload}", round(width), round(height))


def _draw_figure(name: str, plot: PlotFunction, output_directory: Path | None) -> InlineImage:
    axes = plot(show=False)
    if isinstance(axes, dict):
        axes = next(iter(axes.values()))
    if output_directory is not None:
        _write_pdf(axes.figure, output_directory / f"{name}.pdf")
    return _encode_image(axes.figure)


def draw_all_figures(result: Result | ScoreResult, output_directory: Path | None) -> dict[str, InlineImage]:
    """Return the report's images by plot name. Unless `output_directory` is None, also write each there as a PDF.

    The caller's open figures and matplotlib style are not changed.
    """
    existing_figure_numbers = set(plt.get_fignums())
    try:
        with plt.ioff(), plt.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            plots = _select_plots(result)
            return {name: _draw_figure(name, plot, output_directory) for name, plot in plots.items()}
    finally:
        for figure_number in set(plt.get_fignums()) - existing_figure_numbers:
            plt.close(figure_number)


def get_hex_colors(result: Result) -> dict[str, str]:
    """Return the colour that the plots give each class or program, by its name."""
    return dict(zip(result.names, map(to_hex, get_class_colors(result)), strict=True))
