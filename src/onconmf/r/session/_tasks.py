"""The tasks that R starts. Most build an AnnData or a MuData from R's data, and call a public function on it.

R passes a task's arguments by keyword, so their names belong to the protocol.
`x` is the list that `build_container` reads.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import onconmf

from ... import get, pp, tl
from ..._cluster.consensus import compute_consensus_matrix
from ..._engine.matrix import Array, read_dense_rows
from ..._input import read_dataset
from ..._store import read_result, read_result_or_scores
from ..._store.keys import PREPARATION
from ..._store.labels import number_programs_from
from ..._store.read import resolve_key
from ...io._model_file import read_model
from ..convert._decode import Decoder, Node
from ..convert._frames import decode_expression_frame
from ..nmf._check import cross_check_with
from . import _findings, _programs, _scores, _solvers
from ._fields import build_container, export_result, export_survey, rename_classes_one_based
from ._formatter import R_FORMATTER, RMessageFormatter
from ._job import Job
from ._options import Values, convert_options
from ._serialization import Packed, TypePreserved, decode_node, unpack_node

_R_OPTION_NAMES_BY_TASK = {
    "fit": {"n_programs": "nmfPrograms(x, k)"},
    "rank": {"n_programs": "nmfPrograms(x, k)"},
    "markers": {"n_genes": "n"},
    "export": {"n_genes": "n"},
    "program_genes": {"n_genes": "n"},
    "patient_programs": {"n_genes": "n"},
    "project": {"key_added": "keyAdded"},
    "prepare": {"n_top_genes": "n"},
}
"""The R names of options that only one task's R function renames. In a fit of classes, `k` is their number."""


def _run_fit(tool: str, x: Values, key: str, options: Values) -> dict[str, Any]:
    """Run the function `tool` of `tl`, and return the result's fields, with a `survey` if it selected the rank.

    If the function fitted programs to make the classes from, `programs` has their fields.
    """
    data = build_container(x, key)
    existing_keys = set(data.uns)
    function = getattr(tl, tool)
    if isinstance(options.get("init"), dict):
        options = {**options, "init": tuple(options["init"].values())}
    function(data, key_added=key, **convert_options(function, options))
    survey = export_survey(data, x, key) if options["n_components"] is None else None
    rename_classes_one_based(data, key)
    programs_key = data.uns[key]["params"].get("programs_key")
    has_new_programs = programs_key is not None and programs_key not in existing_keys
    programs = _programs.export_programs(data, x, programs_key) if has_new_programs else None
    return export_result(data, x, key) | {"survey": survey, "programs": programs}


def _run_rank_survey(x: Values, key: str, options: Values) -> dict[str, Any]:
    """Run `tl.nmf_rank`, and return the survey's fields."""
    data = build_container(x, key)
    tl.nmf_rank(data, key_added=key, **convert_options(tl.nmf_rank, options))
    return export_survey(data, x, key)


def _run_preparation(tool: str, x: Values, options: Values) -> dict[str, Any]:
    """Run the function `tool` of `pp`, and return the new `values`, the gene mask `marked` and the recorded `steps`."""
    adata = build_container(x)
    function = getattr(pp, tool)
    function(adata, **convert_options(function, options))
    is_highly_variable = adata.var.get("highly_variable")
    return {
        "values": None if function is pp.select_genes else adata.X.T,
        "marked": None if is_highly_variable is None else is_highly_variable.to_numpy(),
        "steps": TypePreserved(adata.uns.get(PREPARATION)),
    }


def _run_projection(
    x: Values, reference: Values | str, key: str, key_added: str | None, options: Values
) -> dict[str, Any]:
    """Run `tl.nmf_project`, and return the projection's fields with the `key` under which R must store them.

    `reference` is R's data or the path of a model file. The default of `key_added` depends on whether it holds
    programs, which R cannot determine for a file.
    """
    model = read_model(reference, key) if isinstance(reference, str) else build_container(reference, key)
    key_added = key_added or resolve_key(model, key)
    query = build_container(x, key_added)
    tl.nmf_project(query, model, key=key, key_added=key_added, **convert_options(tl.nmf_project, options))
    return export_result(query, x, key_added) | {"key": key_added}


def _call_on_result(function: Callable[..., Any], x: Values, key: str, options: Values) -> Any:
    """Return the value of `function`, which takes the data, `key` and the unconverted `options`."""
    return function(build_container(x, key), key, options)


def _call_public_function(function: Callable[..., Any], x: Values, key: str, options: Values) -> Any:
    """Return the value of `function`, which takes the data, and `key` and the `options` as keyword arguments."""
    return function(build_container(x, key), key=key, **convert_options(function, options))


def _write_model(**arguments: Any) -> Any:
    return _call_public_function(onconmf.write_model, **arguments)


def _export_programs(writer: str, **arguments: Any) -> None:
    """Write the programs to a file with the function `writer` of `io`."""
    _call_public_function(getattr(onconmf.io, writer), **arguments)


def _get_table(table: str, **arguments: Any) -> Any:
    """Return the data frame from the function `table` of `get`, with a default index."""
    return _call_public_function(getattr(get, table), **arguments).reset_index(drop=True)


def _compute_figure_data(**arguments: Any) -> Any:
    """Return the values, labels and colours of a figure, for R to draw."""
    # Deferred because it imports matplotlib, which the other tasks do not need.
    from ._figures import build_figure_data

    return build_figure_data(**arguments)


def _get_class_names(x: Values, key: str) -> Array:
    """Return the current names of the classes or programs, in the order of the components."""
    return np.array(read_result_or_scores(build_container(x, key), key).names, object)


def _compute_consensus(runs: Array) -> Array:
    """Return the consensus matrix of the class labels `runs`, shape (n_samples, n_runs), in R's column-major order."""
    return compute_consensus_matrix(runs.T).T


def _transform_target(x: Values, reference: Values, key: str) -> Array:
    """Return the values of `x` after the preprocessing of the fit in `reference`, shape (n_features, n_samples).

    There is one feature per gene of `x`, or two if negative values were split off. Those of genes that the model
    does not use are zero.
    """
    result = read_result(build_container(reference, key), key)
    dataset = read_dataset(build_container(x), None)
    n_samples, n_genes = dataset.source.shape
    is_present = result.gene_columns >= 0
    gene_indices = result.gene_columns[is_present]
    preprocessor = result.model.preprocessor.select_genes(is_present)
    transformed = preprocessor.transform(dataset, gene_indices)
    reader = replace(transformed.read, weights=None)
    features = read_dense_rows(transformed.dataset.source, np.arange(n_samples), reader)
    values = np.zeros((n_samples, preprocessor.n_parts, n_genes))
    values[:, :, gene_indices] = features.reshape(n_samples, preprocessor.n_parts, -1)
    return values.reshape(n_samples, -1).T


def _classify_columns(table: Node) -> dict[str, Any]:
    """Return the column names of the data frame `table`: `samples`, and `notes` for the gene annotations."""
    slots = decode_expression_frame(table, Decoder())
    return {"samples": slots["obs"].index, "notes": slots["var"].columns}


def _run_cross_check(job: Job, x: Values, options: Values) -> dict[str, Any]:
    """Return the fields of the cross-check's report, and its printed `text` with 1-based run numbers."""
    report = cross_check_with(
        job.send_request, build_container(x), **convert_options(cross_check_with, options)
    )
    report = replace(report, notes=[R_FORMATTER(note) for note in report.notes])
    one_based_report = replace(report, runs=report.runs.rename(index=lambda run_index: run_index + 1))
    return vars(report) | {
        "runs": report.runs.reset_index(drop=True),
        "measures": report.measures.reset_index(),
        "problems": np.array(report["problems"], str),
        "notes": np.array(report["notes"], str),
        "text": str(one_based_report),
    }


def _run_task(job: Job, task: str, arguments: Node) -> Any:
    """Return the result of the task named `task`. This runs on the worker thread of `job`."""
    if task == "roles":
        # Its argument is a single data frame, which it decodes itself.
        return _classify_columns(arguments)
    task_functions: dict[str, Callable[..., Any]] = {
        "fit": _run_fit,
        "programs": partial(_programs.fit_programs, tl.nmf_programs),
        "meta_programs": partial(_programs.fit_programs, tl.nmf_meta_programs),
        "program_genes": partial(_call_on_result, _programs.get_program_genes),
        "patient_programs": partial(_call_on_result, _programs.get_patient_programs),
        "score": _scores.score_programs,
        "export": _export_programs,
        "rank": _run_rank_survey,
        "prepare": _run_preparation,
        "project": _run_projection,
        "markers": partial(_call_on_result, _findings.compute_markers),
        "enrichment": partial(_call_on_result, _findings.compute_enrichment),
        "associations": partial(_call_on_result, _findings.compute_associations),
        "survival": partial(_call_on_result, _findings.compute_survival),
        "report": partial(_call_on_result, _findings.write_report),
        "model": _write_model,
        "get": _get_table,
        "figure": _compute_figure_data,
        "class_names": _get_class_names,
        "as_fitted": _transform_target,
        "consensus": _compute_consensus,
        "cross_check": partial(_run_cross_check, job),
        "solve": partial(_solvers.run_solver, job),
    }
    with number_programs_from(1):
        return task_functions[task](**decode_node(arguments))


def start(job: Job, task: str, arguments: Packed) -> None:
    """Start the task named `task` on `job`, with the serialised `arguments`. The protocol fixes this name."""
    # Unpacking calls R's C API, which only R's own thread may do.
    argument_node = unpack_node(arguments)
    formatter = RMessageFormatter(**_R_OPTION_NAMES_BY_TASK.get(task, {}))
    job.start_thread(partial(_run_task, job, task, argument_node), formatter)
