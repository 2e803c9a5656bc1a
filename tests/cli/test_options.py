"""The commands' options: their validation, their agreement with the library, and --help."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import onconmf as on
from onconmf._engine.normalizers import NORMALIZERS
from onconmf._engine.solvers import SOLVERS
from onconmf._engine.stop_rules import STOP_RULES
from onconmf._preprocessing.options import NEGATIVES
from onconmf.cli import app

from support.cli import run_command

PYTHON_ONLY_PARAMETERS = {"adata", "client", "key_added", "copy"}


def get_command_parameters(command_name):
    """Return the options and arguments of a command, by the name of their Python parameter."""
    command = typer.main.get_command(app).commands[command_name]
    return {parameter.name: parameter for parameter in command.params}


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("absent.tsv", "There is no file 'absent.tsv'"),
        ("data.tsv -k 25", "-k is 25, but the matrix has 24 samples"),
        ("data.tsv -k 2 --ranks 2-4", "Give -k to set k, or --ranks"),
        ("absent.tsv --runs 0", "--runs must be"),
        ("absent.tsv --solver best", "--solver cannot be 'best'"),
        ("absent.tsv --scale big", "--scale cannot be 'big'"),
        ("data.tsv --genes-in up", "--genes-in must be"),
        ("data.tsv --top-genes 9 --clip-and-filter", "both choose the genes"),
        ("data.tsv --survival-event e", "both --survival-time and --survival-event"),
        ("data.tsv --samples clinic.csv --survival-time OS_MONTHS", "with --survival-event"),
        ("data.tsv --test age", "sample sheet with --samples"),
        ("data.tsv --samples clinic.csv --test Age", "no column named 'Age'"),
        (
            "data.tsv --samples clinic.csv --survival-time OS_STATUS --survival-event OS_STATUS",
            "Times must be",
        ),
        ("data.tsv --samples clinic.csv --survival-time age --survival-event code", "with --event-value"),
        ("data.tsv -o data.tsv", "is a file"),
        ("data.tsv -o data.tsv/inside", "Cannot write to the directory"),
    ],
)
@pytest.mark.usefixtures("input_tables", "forbid_fit")
def test_invalid_arguments_are_rejected_before_the_fit(arguments, expected_error):
    output = run_command(f"run -o new/out {arguments}", expected_exit_code=1)
    assert expected_error in output.splitlines()[-1]
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("flag", "value"), [("--ranks", "5-2"), ("--ranks", "many"), ("--solver-option", "l1"), ("-k", "two")]
)
def test_malformed_value_is_a_usage_error_that_names_the_flag(flag, value):
    assert flag in run_command(f"run data.tsv -o out {flag} {value}", expected_exit_code=2)


def test_malformed_solver_option_error_names_the_value():
    output = run_command(
        "run data.tsv -o out --solver-option l1=0.1 --solver-option l2", expected_exit_code=2
    )
    assert "'l2' is not a name and a number" in output


@pytest.mark.parametrize("function", [on.read, on.tl.nmf_cluster])
def test_run_has_an_option_for_each_library_parameter(function):
    expected_names = set(inspect.signature(function).parameters) - PYTHON_ONLY_PARAMETERS - {"path", "init"}
    assert expected_names <= set(get_command_parameters("run"))


@pytest.mark.parametrize(
    ("name", "choices"),
    [("solver", SOLVERS), ("norm", NORMALIZERS), ("stop", STOP_RULES), ("negatives", NEGATIVES)],
)
def test_help_lists_every_choice_of_the_library(name, choices):
    help_text = get_command_parameters("run")[name].help
    assert set(choices) <= set(re.findall(r"[\w/]+", help_text))


def test_programs_has_each_library_parameter_under_the_same_flag_as_run():
    program_parameters = get_command_parameters("programs")
    run_parameters = get_command_parameters("run")
    expected_names = set(inspect.signature(on.tl.nmf_programs).parameters) - PYTHON_ONLY_PARAMETERS
    expected_names |= set(inspect.signature(on.tl.nmf_meta_programs).parameters) - PYTHON_ONLY_PARAMETERS
    assert expected_names <= set(program_parameters)
    for name, parameter in program_parameters.items():
        name_in_run = "n_components" if name == "n_programs" else name
        if name not in ("min_genes", "observations", "meta"):
            assert parameter.opts == run_parameters[name_in_run].opts


def test_score_has_an_option_for_each_library_parameter():
    expected_names = set(inspect.signature(on.tl.nmf_score).parameters) - PYTHON_ONLY_PARAMETERS
    assert expected_names <= set(get_command_parameters("score"))


def test_help_imports_no_large_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "onconmf", "run", "-h"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--survival-time" in process.stdout
    assert not re.search(r"\| +(numpy|pandas|pydantic|rich)$", process.stderr, re.MULTILINE)
