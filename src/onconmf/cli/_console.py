"""Terminal output of a command: the library's notes, warnings and errors, with options spelled as flags."""

import logging
import os
import shlex
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Any, ClassVar, Self

import typer

from .._messages import PYTHON_FORMATTER, TERMS, MessageFormatter, Note, Text, handler, logger
from ._option_parsing import NO_PATIENT_COLUMN, is_option_given

_EXPECTED_ERRORS = (ValueError, OSError, ImportError, MemoryError)
"""The errors that the input or the environment can cause. Any other is reported as a bug."""
_INTERRUPT_EXIT_CODE = 130
_FLAGS_OF_OTHER_COMMANDS = {
    "n_programs": "onconmf programs -k",
    "observations": "onconmf programs --observations",
    "programs": "--programs",
}
"""The spelling of options that a message can name in a command that lacks them, as when `run` fits programs."""


class FlagFormatter(MessageFormatter):
    """Formats messages with command-line flags in place of Python's parameter names."""

    terms: ClassVar[Mapping[str, str]] = TERMS | {
        "obs": "the sample table",
        "var": "the gene table",
        "X": "X",
        "log_transform": "--log",
        "nmf_cluster": "onconmf run",
        "cluster_tumour": "onconmf run with --programs tumour",
        "nmf_programs": "onconmf programs",
        "nmf_project": "onconmf project",
        "nmf_meta_programs": "onconmf programs --meta",
        "pooled_programs": "onconmf programs, without --meta",
        "patient_programs": "patient_programs.tsv",
        "nmf_score": "onconmf score",
        "associations": "associations.tsv",
        "some_ranks": "2-6",
        "seeds": "a whole number of 0 or more",
        "load": "Leave out --backed",
        "backed": "--backed",
    }

    def __init__(self, flag_by_parameter: Mapping[str, str]) -> None:
        self._flag_by_parameter = flag_by_parameter

    def format_option(self, name: str) -> str:
        return self._flag_by_parameter.get(name) or super().format_option(name)

    def format_value(self, value: Any) -> str:
        return "none" if value is None else repr(value)

    def format_setting(self, name: str, value: Any) -> str:
        flag = self._flag_by_parameter.get(name)
        if flag is None:
            return super().format_setting(name, value)
        if name == "patient" and value is False:
            return f"{flag} {NO_PATIENT_COLUMN}"
        if isinstance(value, bool):
            return flag if value else f"--no-{flag.removeprefix('--')}"
        items = _to_list(value) or [None]
        return " ".join(f"{flag} {self.format_value(item)}" for item in items)

    def format_column(self, name: str) -> str:
        return f"the column {name!r}"


def _to_list(value: Any) -> list[Any]:
    """Return the values of a repeatable option, or the single value of another, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_option(parameter: Any) -> bool:
    """Return whether a command's `parameter` is an option rather than a positional argument."""
    return parameter.opts[0].startswith("-")


def _format_argument(parameter: Any, value: Any) -> list[str]:
    """Return the command-line tokens that give one `value` to a command's `parameter`."""
    if not _is_option(parameter):
        # A path with a leading hyphen would be parsed as an option.
        return [f"./{value}" if str(value).startswith("-") else str(value)]
    flag = parameter.opts[0]
    if value is True:
        return [flag]
    if value is False:
        return parameter.secondary_opts
    return [flag, str(value)]


def _format_command_line(context: typer.Context) -> str:
    """Return the command that reproduces this run. It omits --overwrite, so that it is safe to paste."""
    tokens = ["onconmf", str(context.command.name)]
    for parameter in context.command.params:
        value = context.params[str(parameter.name)]
        if parameter.name != "overwrite" and is_option_given(value):
            for item in _to_list(value):
                tokens += _format_argument(parameter, item)
    return shlex.join(tokens)


def _format_error(error: Exception, formatter: MessageFormatter) -> str:
    """Return the message that is printed in place of a traceback."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, _EXPECTED_ERRORS):
        # A MemoryError often has no message.
        out_of_memory = Text("The computer ran out of memory. Use fewer genes, with {@n_top_genes}.")
        return formatter(error) or formatter(out_of_memory)
    return (
        f"onconmf met a fault of its own ({type(error).__name__}: {error}). "
        "Set ONCONMF_TRACEBACK=1 to see where, and please report it."
    )


def print_lines(*lines: object) -> None:
    """Print `lines` to standard output, escaping the characters that its encoding lacks."""
    # Otherwise an unencodable sample name would turn a finished run into a failure.
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join(map(str, lines))
    print(text.encode(encoding, "backslashreplace").decode(encoding))


class Console(logging.Filter):
    """The context in which a command runs.

    It formats, prints and records the library's notes and warnings, and converts an exception into one line on
    standard error and an exit code.
    """

    def __init__(self, context: typer.Context) -> None:
        super().__init__()
        self.start_time = time.perf_counter()
        self.command = str(context.command.name)
        self.command_line = _format_command_line(context)
        self.notes: list[str] = []
        self.warnings: list[str] = []
        flag_by_parameter = {
            str(parameter.name): parameter.opts[0] if _is_option(parameter) else str(parameter.metavar)
            for parameter in context.command.params
        }
        self.message_formatter = FlagFormatter(_FLAGS_OF_OTHER_COMMANDS | flag_by_parameter)
        self._is_suppressing = False
        self._exit_stack = ExitStack()

    def filter(self, record: logging.LogRecord) -> bool:
        """Record the note in `record`, and return whether the logger should print it."""
        if self._is_suppressing:
            return False
        self.notes.append(self.message_formatter(record.msg))
        return True

    def _show_warning(self, message: Warning | str, *args: Any, **kwargs: Any) -> None:
        """Print and record each distinct warning of onconmf. This replaces `warnings.showwarning`."""
        # Other libraries' warnings address programmers, and a user of the command cannot act on them.
        is_onconmf_warning = isinstance(message, Warning) and any(
            isinstance(arg, Note) for arg in message.args
        )
        if self._is_suppressing or not is_onconmf_warning:
            return
        text = self.message_formatter(message)
        if text not in self.warnings:
            self.warnings.append(text)
            print(f"Warning: {text}", file=sys.stderr)

    @contextmanager
    def suppress_messages(self) -> Iterator[None]:
        """Neither print nor record notes and warnings within the context."""
        self._is_suppressing = True
        try:
            yield
        finally:
            self._is_suppressing = False

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(warnings.catch_warnings(action="always"))
        warnings.showwarning = self._show_warning
        logger.addFilter(self)
        self._exit_stack.callback(logger.removeFilter, self)
        handler.message_formatter = self.message_formatter
        self._exit_stack.callback(setattr, handler, "message_formatter", PYTHON_FORMATTER)
        return self

    def __exit__(
        self, error_type: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._exit_stack.close()
        # Typer handles a broken pipe, as after `| head`.
        if error is None or isinstance(error, BrokenPipeError) or os.environ.get("ONCONMF_TRACEBACK"):
            return
        if isinstance(error, KeyboardInterrupt):
            print("\nInterrupted.", file=sys.stderr)
            raise typer.Exit(_INTERRUPT_EXIT_CODE)
        if isinstance(error, Exception):
            print(f"Error: {_format_error(error, self.message_formatter)}", file=sys.stderr)
            raise typer.Exit(1)
