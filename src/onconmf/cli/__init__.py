"""The `onconmf` command.

Typer takes each command's name from its function, and its help text from the docstring. `_commands`, which loads
NumPy and the other large libraries, is imported only when a command runs, so that --help is fast.
"""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import __version__
from . import _options
from ._console import Console
from ._option_parsing import OptionValues, add_option_groups
from ._options import FilesArgument, OutputOption, OverwriteOption, ProgramsArgument, ReferenceOption

_CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 110}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings=_CONTEXT_SETTINGS,
)


def _show_version(is_requested: bool | None) -> None:
    if is_requested:
        print(f"onconmf {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool | None,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = None,
) -> None:
    """Molecular subtypes and gene programs of cancer from gene expression, by consensus NMF. Try `onconmf demo`."""


@app.command(no_args_is_help=True)
@add_option_groups(
    fit_options=_options.ClusteringOptions,
    preprocessing_options=_options.TransformAndFilterOptions,
    analysis_options=_options.AnalysisOptions,
    read_options=_options.ReadOptions,
)
def run(
    context: typer.Context,
    files: FilesArgument,
    output: OutputOption,
    overwrite: OverwriteOption = False,
    **option_groups: OptionValues,
) -> None:
    """Find the classes in FILE, and write tables and a report.

    Give several files to merge them, with each as a batch. For several data types of the same samples, name them,
    as in: rna=counts.tsv protein=rppa.tsv.

    Options that you leave out have the defaults of the Python functions. The report states what was used.
    """
    with Console(context) as console:
        from . import _commands

        _commands.run_clustering(console, files, output, overwrite, **option_groups)


@app.command(no_args_is_help=True)
@add_option_groups(
    fit_options=_options.ProgramOptions,
    analysis_options=_options.ProgramAnalysisOptions,
    read_options=_options.ReadOptions,
)
def programs(
    context: typer.Context,
    files: FilesArgument,
    output: OutputOption,
    overwrite: OverwriteOption = False,
    **option_groups: OptionValues,
) -> None:
    """Find the gene programs of the bulk samples or single cells in FILE, and write tables and a report.

    In bulk tumours, programs are the parts of the mixture, such as tumour states, stroma and immune cells. They are
    labelled, scored in each sample, and tested against survival and the other annotations.

    For cells, give raw counts. Several files, such as a 10x directory for each patient, are merged with each as a
    batch. A large h5ad file stays on disk.

    For the malignant cells of several tumours, --meta finds meta-programs: those that recur in at least three patients.

    Options that you leave out have the defaults of the Python functions. The report states what was used.
    """
    with Console(context) as console:
        from . import _commands

        _commands.run_programs(console, files, output, overwrite, **option_groups)


@app.command(no_args_is_help=True)
@add_option_groups(
    projection_options=_options.ProjectionOptions,
    analysis_options=_options.AnalysisOptions,
    read_options=_options.ReadOptions,
)
def project(
    context: typer.Context,
    files: FilesArgument,
    reference: ReferenceOption,
    output: OutputOption,
    overwrite: OverwriteOption = False,
    **option_groups: OptionValues,
) -> None:
    """Give the samples in FILE the classes of a saved result, and test whether each class is really there.

    Genes are matched by name or identifier, and a cohort from another platform is aligned to the reference.

    With a result of `onconmf programs`, the cells or samples in FILE get their usage of its programs. For data
    of another kind, such as bulk tumours and programs from cells, use `onconmf score`.
    """
    with Console(context) as console:
        from . import _commands

        _commands.run_projection(console, files, reference, output, overwrite, **option_groups)


@app.command(no_args_is_help=True)
@add_option_groups(
    score_options=_options.ScoreOptions,
    analysis_options=_options.ClinicalOptions,
    read_options=_options.ReadOptions,
)
def score(
    context: typer.Context,
    files: FilesArgument,
    programs: ProgramsArgument,
    output: OutputOption,
    overwrite: OverwriteOption = False,
    **option_groups: OptionValues,
) -> None:
    """Give each sample in FILE a graded score for each of PROGRAMS, and write tables and a report.

    The programs may come from another cohort or platform, or from single cells. Scores are relative to the other
    samples in FILE, and are tested against survival and the other annotations.
    """
    with Console(context) as console:
        from . import _commands

        _commands.run_scoring(console, files, programs, output, overwrite, **option_groups)


@app.command()
def demo(
    context: typer.Context, output: OutputOption = Path("onconmf-demo"), overwrite: OverwriteOption = False
) -> None:
    """Find the subtypes of 38 leukemias, and write their report."""
    with Console(context) as console:
        from . import _commands

        _commands.run_demo(console, output, overwrite)


def main() -> None:
    """Run the command in `sys.argv`. This is the entry point of the `onconmf` script."""
    # SIGTERM, as sent by a job scheduler, then triggers the same cleanup as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["MPLBACKEND"] = "svg"  # Plots are only saved, so no GUI backend is needed.
    gc.set_threshold(50_000)  # Imports and plots allocate many objects, but create few reference cycles.
    root_command = typer.main.get_command(app)
    subcommand_name = sys.argv[1] if len(sys.argv) > 1 else ""
    subcommand = getattr(root_command, "commands", {}).get(subcommand_name)
    try:
        if subcommand is None:
            root_command(prog_name="onconmf")
        else:
            # Parsing the root command's options would make Typer import its validators, which delays --help.
            subcommand(sys.argv[2:], prog_name=f"onconmf {subcommand_name}", **_CONTEXT_SETTINGS)
    finally:
        gc.freeze()  # Skips the garbage collections at interpreter exit.
