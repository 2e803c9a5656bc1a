"""The implementation of each command: validate the options, read, fit, write the results and print a summary."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .. import _store, datasets, metrics, tl
from .._checks import as_seed
from .._cluster.methods import resolve_method
from .._engine.options import Options
from .._messages import format_names
from .._preprocessing.options import PreprocessingOptions
from .._store import read_any_result, read_result_or_scores
from .._store.containers import is_mudata
from .._store.keys import PROGRAMS_KEY, SCORES_KEY
from ..io._model_file import read_model
from ..report._provenance import Provenance
from ..tl._score_programs import read_signatures
from ._analyses import DownstreamAnalyses, add_fit_scores
from ._console import Console, print_lines
from ._file_names import REPORT_FILE
from ._input_files import FILE_COLUMN, InputFiles
from ._meta_programs import select_baseline_columns, select_meta_program_options
from ._option_parsing import NO_PATIENT_COLUMN, OptionValues
from ._output_directory import OutputDirectory
from ._preprocessing import apply_preprocessing, check_gene_selection
from ._references import (
    add_reference_programs,
    check_programs_available,
    get_programs_key,
    infer_reference_key,
    read_program_reference,
    resolve_programs_argument,
    resolve_reference_path,
)
from ._result_files import write_result_files
from ._summary import summarize_result

_KEYS = _store.Keys()


def _validate_fit_options(fit_options: OptionValues) -> None:
    """Raise for the invalid options that can be recognised without the data, before a large file is read."""
    method_fields = Options.__dataclass_fields__ | PreprocessingOptions.__dataclass_fields__
    resolve_method(**{name: value for name, value in fit_options.items() if name in method_fields})
    as_seed(fit_options.get("rng", 0))


def _list_modalities(data: Any) -> list[AnnData]:
    return list(data.mod.values()) if is_mudata(data) else [data]


def _count_loaded_bytes(adata: AnnData) -> int:
    """Return the size of the values of `adata.X`, or 0 if they are on disk."""
    if adata.isbacked:
        return 0
    values = adata.X.data if sparse.issparse(adata.X) else adata.X
    return values.nbytes if isinstance(values, np.ndarray) else 0


def _load_data(
    console: Console,
    input_files: InputFiles,
    sample_sheets: list[Path],
    read_options: OptionValues,
    output_directory: OutputDirectory,
    analyses: DownstreamAnalyses,
) -> Any:
    """Return the AnnData or MuData, after checking that there is disk space for it and that `analyses` can run."""
    data = input_files.read_data(sample_sheets, read_options)
    # A rank survey that was stored in the input file does not apply to this run.
    data.uns.pop(_KEYS.rank, None)
    data.obsm.pop(_KEYS.rank, None)
    output_directory.check_free_space(sum(map(_count_loaded_bytes, _list_modalities(data))))
    with console.suppress_messages():
        analyses.validate_columns(data)
    return data


def _create_provenance(console: Console, input_files: InputFiles) -> Provenance:
    """Return the run's provenance. Call this right after reading, while `console.notes` are only the reader's."""
    return Provenance(
        command=console.command_line, source=input_files.title, reading="\n".join(console.notes)
    )


def _add_file_batches(options: OptionValues, input_files: InputFiles) -> OptionValues:
    """Return `options` with the files as the first batch variable, if they are batches and --batch is not none."""
    if not input_files.has_batches or options.get("batch") == []:
        return options
    return options | {"batch": [FILE_COLUMN, *options.get("batch", ())]}


def _analyze_and_write(
    console: Console,
    result: _store.Result | _store.ScoreResult,
    analyses: DownstreamAnalyses,
    output_directory: OutputDirectory,
    provenance: Provenance,
) -> list[str]:
    """Run `analyses` and write all outputs. Return the names of the files that could not be written."""
    analyses.run_all(result.adata, result.keys.record)
    provenance.store(result, console.warnings, console.message_formatter)
    with output_directory.stage_results() as staging_directory:
        return write_result_files(
            read_result_or_scores(result.adata, result.keys.record, allow_empty=True),
            staging_directory,
            console.message_formatter,
        )


def _report_output_status(output_directory: OutputDirectory, failed_files: list[str]) -> None:
    """Print the path of the report or of the results, and raise an OSError if there are `failed_files`."""
    path = output_directory.path
    print_lines(f"Results: {path}" if REPORT_FILE in failed_files else f"Report: {path / REPORT_FILE}")
    if failed_files:
        raise OSError(f"The results lack {format_names(failed_files)}. The rest is in {str(path)!r}.")


def _finish_command(
    console: Console,
    result: _store.Result | _store.ScoreResult,
    analyses: DownstreamAnalyses,
    output_directory: OutputDirectory,
    provenance: Provenance,
) -> None:
    """Run `analyses`, write all outputs and print the summary of `result`."""
    failed_files = _analyze_and_write(console, result, analyses, output_directory, provenance)
    print_lines("", *map(console.message_formatter, summarize_result(result)))
    _report_output_status(output_directory, failed_files)


def _select_input_options(fit_options: OptionValues) -> OptionValues:
    """Return the options of a fit that say how to read its values, which a projection and a scoring take too."""
    return {
        name: value for name, value in fit_options.items() if name in ("layer", "scale", "batch", "n_jobs")
    }


def run_clustering(
    console: Console,
    files: list[Path],
    output: Path,
    overwrite: bool,
    *,
    fit_options: OptionValues,
    preprocessing_options: OptionValues,
    analysis_options: OptionValues,
    read_options: OptionValues,
) -> None:
    """Execute `onconmf run`."""
    input_files = InputFiles(files)
    sample_sheets = analysis_options.pop("samples", [])
    analyses = DownstreamAnalyses(**analysis_options)
    _validate_fit_options(fit_options)
    check_gene_selection(preprocessing_options, fit_options)
    input_paths = [*input_files.paths, *sample_sheets]
    if "programs" in fit_options:
        input_files.check_one_data_type()
    program_reference = None
    if "programs_from" in fit_options:
        reference_path = resolve_reference_path(fit_options.pop("programs_from"), "programs_from")
        program_reference = read_program_reference(reference_path, fit_options)
        input_paths.append(reference_path)
    output_directory = OutputDirectory(output, console.command, overwrite, input_paths)

    data = _load_data(console, input_files, sample_sheets, read_options, output_directory, analyses)
    provenance = _create_provenance(console, input_files)
    fit_options = _add_file_batches(fit_options, input_files)
    if program_reference is not None:
        # The notes of a projection are about the usage, on which the classes do not depend.
        with console.suppress_messages():
            add_reference_programs(
                program_reference, data, get_programs_key(fit_options), _select_input_options(fit_options)
            )
    check_programs_available(data, fit_options)
    for modality in _list_modalities(data):
        provenance.selection = apply_preprocessing(modality, preprocessing_options, fit_options.get("layer"))
    if provenance.selection:
        fit_options = fit_options | {"mask_var": "highly_variable"}
    tl.nmf_cluster(data, **fit_options)
    tl.nmf_markers(data)
    _finish_command(console, _store.read_result(data, _KEYS.record), analyses, output_directory, provenance)


def run_programs(
    console: Console,
    files: list[Path],
    output: Path,
    overwrite: bool,
    *,
    fit_options: OptionValues,
    analysis_options: OptionValues,
    read_options: OptionValues,
) -> None:
    """Execute `onconmf programs`."""
    input_files = InputFiles(files)
    sample_sheets = analysis_options.pop("samples", [])
    analyses = DownstreamAnalyses(**analysis_options, patient=fit_options.get("patient"))
    is_meta = fit_options.pop("meta", False)
    if is_meta:
        fit_options = select_meta_program_options(fit_options)
    elif analyses.patient == NO_PATIENT_COLUMN:
        del fit_options["patient"]
    # These two calls only validate their options, before a large file is read.
    resolve_method(scale=fit_options.get("scale", "auto"))
    as_seed(fit_options.get("rng", 0))
    input_files.configure_for_programs(fit_options.get("layer"))
    input_paths = [*input_files.paths, *sample_sheets]
    output_directory = OutputDirectory(output, console.command, overwrite, input_paths)

    adata = _load_data(console, input_files, sample_sheets, read_options, output_directory, analyses)
    provenance = _create_provenance(console, input_files)
    if is_meta:
        tl.nmf_meta_programs(adata, gene_sets=analyses.gene_sets, **fit_options)
    else:
        fit_options = _add_file_batches(fit_options, input_files)
        tl.nmf_programs(adata, gene_sets=analyses.gene_sets, **fit_options)
    result = _store.read_programs(adata, PROGRAMS_KEY, allow_empty=True)
    add_fit_scores(result, _select_input_options(fit_options))
    _finish_command(console, result, analyses, output_directory, provenance)


def run_scoring(
    console: Console,
    files: list[Path],
    programs: str,
    output: Path,
    overwrite: bool,
    *,
    score_options: OptionValues,
    analysis_options: OptionValues,
    read_options: OptionValues,
) -> None:
    """Execute `onconmf score`."""
    input_files = InputFiles(files)
    sample_sheets = analysis_options.pop("samples", [])
    analyses = DownstreamAnalyses(**analysis_options, patient=score_options.pop("patient", None))
    source = resolve_programs_argument(programs)
    # These two calls only validate their options, before a large file is read.
    resolve_method(scale=score_options.get("scale", "auto"))
    read_signatures(source, get_programs_key(score_options))
    input_files.configure_for_programs(score_options.get("layer"))
    input_paths = [*input_files.paths, *sample_sheets, Path(source)]
    output_directory = OutputDirectory(output, console.command, overwrite, input_paths)

    adata = _load_data(console, input_files, sample_sheets, read_options, output_directory, analyses)
    provenance = _create_provenance(console, input_files)
    provenance.reference = "" if source == programs else str(source)
    tl.nmf_score(adata, source, **_add_file_batches(score_options, input_files))
    _finish_command(console, _store.read_scores(adata, SCORES_KEY), analyses, output_directory, provenance)


def run_projection(
    console: Console,
    files: list[Path],
    reference: Path,
    output: Path,
    overwrite: bool,
    *,
    projection_options: OptionValues,
    analysis_options: OptionValues,
    read_options: OptionValues,
) -> None:
    """Execute `onconmf project`."""
    input_files = InputFiles(files)
    sample_sheets = analysis_options.pop("samples", [])
    analyses = DownstreamAnalyses(**analysis_options, patient=projection_options.pop("patient", None))
    reference_path = resolve_reference_path(reference, "reference")
    input_paths = [*input_files.paths, *sample_sheets, reference_path]
    output_directory = OutputDirectory(output, console.command, overwrite, input_paths)

    key = projection_options.pop("key", infer_reference_key(reference_path))
    reference_data = read_model(reference_path, key)
    reference_result = read_any_result(reference_data, key)
    if not reference_result.modalities:
        # Raises if the reference has no loadings, as when it is itself a projection.
        _ = reference_result.model
    analyses.check_projection_options(reference_result)
    if isinstance(reference_result, _store.ProgramUsageResult):
        input_files.configure_for_programs(projection_options.get("layer"))

    data = _load_data(console, input_files, sample_sheets, read_options, output_directory, analyses)
    provenance = _create_provenance(console, input_files)
    provenance.reference = str(reference_path)
    key_added = reference_result.default_key
    baseline_columns = None
    if isinstance(reference_result, _store.ProgramUsageResult) and reference_result.is_recurrent:
        batch = projection_options.get("batch")
        baseline_columns = select_baseline_columns(data, reference_result, analyses.patient, batch)
    if baseline_columns is None:
        projection_options = _add_file_batches(projection_options, input_files)
    else:
        projection_options["batch"] = baseline_columns
    tl.nmf_project(data, reference_data, key=key, key_added=key_added, **projection_options)
    _finish_command(console, read_any_result(data, key_added), analyses, output_directory, provenance)


def _print_demo_comparison(adata: AnnData) -> None:
    """Print the chosen k, and the contingency table of the classes and the known subtypes."""
    survey = _store.read_survey(adata, _KEYS.record).record
    subtypes = adata.obs["subtype"].rename("known subtype")
    classes = adata.obs[_KEYS.classes].rename("class")
    n_correct = round(metrics.accuracy(subtypes, classes) * adata.n_obs)
    print_lines("", f"Chosen k: {survey['best']}", survey["reason"], "")
    print_lines(pd.crosstab(subtypes, classes))
    print_lines(f"{n_correct} of {adata.n_obs} samples match their known subtype.", "")


def run_demo(console: Console, output: Path, overwrite: bool) -> None:
    """Execute `onconmf demo`."""
    output_directory = OutputDirectory(output, console.command, overwrite)
    adata = datasets.leukemia()
    description = (
        f"{adata.n_obs} acute leukemias × {adata.n_vars:,} genes, from Golub et al. (1999, Science 286:531)."
    )
    print_lines(f"Data: {description}")
    print_lines("Finding their classes, with no k given and no use of the known subtypes.")
    fit_start_time = time.perf_counter()
    with console.suppress_messages():
        tl.nmf_cluster(adata)
        fit_seconds = time.perf_counter() - fit_start_time
        tl.nmf_markers(adata)
    _print_demo_comparison(adata)

    provenance = Provenance(command=console.command_line, source="the leukemia demo", reading=description)
    result = _store.read_result(adata, _KEYS.record)
    failed_files = _analyze_and_write(console, result, DownstreamAnalyses(), output_directory, provenance)
    total_seconds = time.perf_counter() - console.start_time
    print_lines(f"Time: {fit_seconds:.1f} s to choose k and find the classes, {total_seconds:.1f} s in all.")
    _report_output_status(output_directory, failed_files)
