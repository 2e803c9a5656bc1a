"""The entry point of R's `nmfPlot`, which returns the values, labels and colours of a plot of `pl` by its name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.colors import to_hex

from ... import tl
from ..._checks import check_choice
from ..._store import Result, ScoreResult, StoredSurvey, read_any_result, read_result_or_scores
from ...pl._colors import get_class_colors, get_default_color
from . import _chart_data, _heatmap_data
from ._fields import build_container
from ._findings import add_survival
from ._options import Values, partition_options

DataBuilder = Callable[..., dict[str, Any]]


class ResultFigure(NamedTuple):
    """The functions that produce the data of one figure of a result."""

    build_data: DataBuilder
    tool: Callable[..., Any] | None = None
    """The function of `tl` whose finding is shown. It is run for each figure, because R stores no findings."""
    allow_empty: bool = False
    """Whether a fit that found no meta-programs can be drawn."""


def _build_score_data(
    result: ScoreResult, groupby: str | None = None, programs: Any = None, kind: str = "heatmap"
) -> dict[str, Any]:
    """Return the data of `pl.scores`."""
    check_choice("kind", kind, ("heatmap", "box"))
    build_data = _chart_data.build_score_box_data if kind == "box" else _heatmap_data.build_score_heatmap_data
    return build_data(result, groupby, _chart_data.resolve_component_names(result, programs, "programs"))


SURVEY_FIGURES: dict[str, DataBuilder] = {
    "rank_survey": _chart_data.build_rank_survey_data,
    "rank_flow": _chart_data.build_rank_flow_data,
}
RESULT_FIGURES = {
    "overview": ResultFigure(_heatmap_data.build_overview_data, tl.nmf_markers),
    "markers": ResultFigure(_heatmap_data.build_marker_data, tl.nmf_markers),
    "consensus": ResultFigure(_heatmap_data.build_consensus_data),
    "silhouette": ResultFigure(_chart_data.build_silhouette_data),
    "usage": ResultFigure(_heatmap_data.build_usage_data),
    "loadings": ResultFigure(_chart_data.build_loading_data),
    "programs": ResultFigure(_chart_data.build_program_gene_data),
    "program_usage": ResultFigure(_heatmap_data.build_program_usage_data),
    "program_overlap": ResultFigure(_heatmap_data.build_program_overlap_data, allow_empty=True),
    "enrichment": ResultFigure(_heatmap_data.build_enrichment_data, tl.nmf_enrich),
    "scores": ResultFigure(_build_score_data),
    "associations": ResultFigure(_heatmap_data.build_association_data, tl.nmf_associate),
    "survival": ResultFigure(_chart_data.build_survival_data, tl.nmf_survival),
    "hazard_ratios": ResultFigure(_chart_data.build_hazard_ratio_data, tl.nmf_survival),
}


def _build_survey_figure(build_data: DataBuilder, survey_fields: Values, options: Values) -> dict[str, Any]:
    """Return the result of `build_data`, with a colour for each class of the largest rank."""
    # R holds the classes as 1-based indices, shape (n_ranks, n_samples).
    survey = StoredSurvey(survey_fields["record"], survey_fields["classes"].T - 1)
    colors = [get_default_color(class_index) for class_index in range(survey.table["k"].max())]
    (figure_options,) = partition_options(options, build_data)
    return build_data(survey, **figure_options) | {"colors": colors}


def _run_tool(tool: Callable[..., Any], data: Any, key: str, tool_options: Values) -> None:
    """Store the finding of `tool` in `data`."""
    if tool is tl.nmf_survival:
        add_survival(data, key, tool_options)
    elif tool is tl.nmf_markers and read_any_result(data, key).is_projection:
        # A projection has no markers. The builder raises the error that names the plot to use instead.
        return
    else:
        tool(data, key=key, **tool_options)


def _build_result_figure(
    result_figure: ResultFigure, container_fields: Values, key: str, options: Values
) -> dict[str, Any]:
    """Return the data of `result_figure`, by default with the names and colours of the classes or programs."""
    build_data, tool, allow_empty = result_figure
    data = build_container(container_fields, key)
    if tool is None:
        (figure_options,) = partition_options(options, build_data)
    else:
        figure_options, tool_options = partition_options(options, build_data, tool)
        if "columns" in figure_options:
            # The drawn columns are the tested ones, so that the q-values are those of `nmfAssociate`.
            tool_options["columns"] = figure_options["columns"]
        _run_tool(tool, data, key, tool_options)
    result = read_result_or_scores(data, key, allow_empty)
    figure_data = build_data(result, **figure_options)
    if not isinstance(result, Result):
        return figure_data
    colors = [to_hex(color) for color in get_class_colors(result)]
    return {"names": result.names, "colors": colors, "group": result.group.capitalize()} | figure_data


def build_figure_data(name: str, x: Values, key: str, options: Values) -> dict[str, Any]:
    """Return the data from which R draws the plot `name` of the result under `key`.

    `x` holds the fields of R's survey or container. `options` are divided between the figure and its tool.
    """
    if name in SURVEY_FIGURES:
        return _build_survey_figure(SURVEY_FIGURES[name], x, options)
    return _build_result_figure(RESULT_FIGURES[name], x, key, options)
