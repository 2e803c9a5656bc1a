"""Notes, warnings and error texts, as templates that each front end formats in its own syntax.

A template is a format string, with these additions:

    {@n_runs}               an option          {name:option}   the option that the field names
    {@negatives='clip'}     with this value    {@max_iter=}    with the value of the field of that name
    {#obs}                  a term of TERMS    {name:column}   a column of the sample table
    {x:value}, {x:values}   the value of an option as it is typed, and a list of such values
    {x:names}               the result of `truncate_names`

Users' text enters only as a field, so it is never parsed as a template.
"""

import json
import logging
import sys
import warnings
from ast import literal_eval
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from string import Formatter
from types import FrameType
from typing import Any, ClassVar, Self

logger = logging.getLogger("onconmf")
_PACKAGE_DIRECTORY = str(Path(__file__).parent)

TERMS = {
    "obs": "`adata.obs`",
    "var": "`adata.var`",
    "X": "`adata.X`",
    "NaN": "NaN",
    "nmf": "`tl.nmf`",
    "log_transform": "`pp.log_transform`",
    "nmf_cluster": "`tl.nmf_cluster`",
    "cluster_tumour": '`tl.nmf_cluster(adata, programs="tumour")`',
    "nmf_programs": "`tl.nmf_programs`",
    "nmf_meta_programs": "`tl.nmf_meta_programs`",
    "pooled_programs": "`tl.nmf_programs`",
    "patient_programs": "`get.patient_programs`",
    "nmf_score": "`tl.nmf_score`",
    "nmf_project": "`tl.nmf_project`",
    "associations": "`get.associations`",
    "some_ranks": "range(2, 7)",
    "some_solver_options": "a dict, such as {'l1': 0.1}",
    "seeds": "a whole number of 0 or more, a NumPy generator or None",
    "load": "Load it with `adata.to_memory()`",
    "backed": "`anndata.read_h5ad(path, backed='r')`",
}


def truncate_names(names: Iterable[object], max_count: int = 8) -> dict[str, Any]:
    """Return a field for `{x:names}`, with the first `max_count` names and the total count."""
    names = list(names)
    return {"first": [str(name) for name in names[:max_count]], "n": len(names)}


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` names in quotes, followed by the count of the others."""
    return PYTHON_FORMATTER.format_names(truncate_names(names, max_count))


class MessageFormatter:
    """Formats templates in Python's syntax. Other front ends override the methods where theirs differs."""

    terms: ClassVar[Mapping[str, str]] = TERMS

    def format_option(self, name: str) -> str:
        return f"`{name}`"

    def format_value(self, value: Any) -> str:
        return repr(value)

    def format_values(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.format_value, values))

    def format_setting(self, name: str, value: Any) -> str:
        return f"{name}={self.format_value(value)}"

    def format_column(self, name: str) -> str:
        return f"obs[{name!r}]"

    def format_names(self, names: Mapping[str, Any]) -> str:
        text = ", ".join(map(repr, names["first"]))
        omitted_count = names["n"] - len(names["first"])
        return f"{text} and {omitted_count:,} more" if omitted_count else text

    def _format_placeholder(
        self, name: str, spec: str, conversion: str | None, fields: Mapping[str, Any]
    ) -> str:
        """Return the text for the placeholder `{name!conversion:spec}`."""
        if name.startswith("#"):
            return self.terms[name[1:]]
        if name.startswith("@"):
            option, equals_sign, literal = name[1:].partition("=")
            if not equals_sign:
                return self.format_option(option)
            return self.format_setting(option, literal_eval(literal) if literal else fields[option])
        if spec in ("option", "value", "values", "column", "names"):
            return str(getattr(self, f"format_{spec}")(fields[name]))
        if conversion:
            return repr(fields[name])
        if spec:
            return format(fields[name], spec)
        # The field may itself be a `Text`, or an exception that holds one.
        return format(self(fields[name]))

    def fill_template(self, template: str, fields: Mapping[str, Any]) -> str:
        parts = []
        for literal_text, name, spec, conversion in Formatter().parse(template):
            parts.append(literal_text)
            if name is not None:
                parts.append(self._format_placeholder(name, spec or "", conversion, fields))
        return "".join(parts)

    def __call__(self, message: object) -> str:
        """Return `message` formatted in this syntax. It is a `Text`, an exception that holds one, or any object."""
        text = message.args[0] if isinstance(message, BaseException) and len(message.args) == 1 else message
        return self.fill_template(text.template, text.fields) if isinstance(text, Text) else str(message)


PYTHON_FORMATTER = MessageFormatter()


class Text(str):
    """A template with its fields. Its string value is formatted in Python's syntax."""

    template: str
    fields: dict[str, Any]

    def __new__(cls, template: str, /, **fields: Any) -> Self:
        text = super().__new__(cls, PYTHON_FORMATTER.fill_template(template, fields))
        text.template = template
        text.fields = fields
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return str.__new__, (type(self), str(self)), vars(self)


class Note(Text):
    """An informational message, identified by `code`. Its fields are JSON values, so that it can be stored."""

    code: str
    is_warning: bool = False

    def __new__(cls, code: str, template: str, /, **fields: Any) -> Self:
        note = super().__new__(cls, template, **fields)
        note.code = code
        return note


class WarningNote(Note):
    """A note that is raised as a warning."""

    is_warning = True


def encode_notes(notes: Iterable[Note]) -> str:
    """Return the notes as JSON text. It includes the templates, so that a later release need not know the codes."""
    records = [vars(note) | {"is_warning": note.is_warning} for note in notes]
    return json.dumps(records, default=lambda numpy_scalar: numpy_scalar.item())


def decode_notes(text: str) -> tuple[Note, ...]:
    """Return the notes that `encode_notes` wrote."""
    notes = []
    for record in json.loads(text):
        note_type = WarningNote if record["is_warning"] else Note
        notes.append(note_type(record["code"], record["template"], **record["fields"]))
    return tuple(notes)


class _StderrHandler(logging.Handler):
    """Prints to the current `sys.stderr`, which notebooks and R replace after this module is imported."""

    message_formatter = PYTHON_FORMATTER

    def emit(self, record: logging.LogRecord) -> None:
        print(self.message_formatter(record.msg), file=sys.stderr)


handler = _StderrHandler()
logger.addHandler(handler)
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def emit_notes(*notes: Note, category: type[Warning] = UserWarning) -> None:
    """Log each note, or raise it as a warning of `category` that points at the caller outside this package.

    `logging.getLogger("onconmf").setLevel("WARNING")` disables the logged notes.
    """
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frame = frame.f_back
        stack_level += 1
    for note in notes:
        if note.is_warning:
            warnings.warn(category(note), stacklevel=stack_level)
        else:
            logger.info(note)


@contextmanager
def suppress_notes() -> Iterator[None]:
    """Disable the logger within the context. Warnings are still raised."""
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled
