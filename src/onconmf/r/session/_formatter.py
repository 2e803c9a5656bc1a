"""Format notes, warnings and errors with R's option names, terms and syntax."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..._messages import TERMS, MessageFormatter

R_OPTION_NAMES = {
    "n_components": "k",
    "n_programs": "k",
    "rng": "seed",
    "layer": "assay",
    "key_added": "key",
    "adata": "x",
    "path": "file",
}
"""The R name of each option whose Python name differs."""


class RMessageFormatter(MessageFormatter):
    """Formats messages for R. `extra_option_names` gives the R names of options that only one function renames."""

    terms: ClassVar[Mapping[str, str]] = TERMS | {
        "obs": "the sample data",
        "var": "the feature data",
        "X": "of the assay",
        "NaN": "NA",
        "nmf": "`nmfFactorise`",
        "log_transform": "`nmfLogTransform`",
        "nmf_cluster": "`nmfCluster`",
        "cluster_tumour": '`nmfCluster(x, programs = "tumour")`',
        "nmf_programs": "`nmfPrograms`",
        "nmf_meta_programs": "`nmfMetaPrograms`",
        "pooled_programs": "`nmfPrograms`",
        "patient_programs": "`nmfPatientPrograms`",
        "nmf_score": "`nmfScore`",
        "nmf_project": "`nmfProject`",
        "associations": "the table",
        "some_ranks": "2:6",
        "some_solver_options": "a list, such as list(l1 = 0.1)",
        "seeds": "a whole number of 0 or more, or NULL",
    }

    def __init__(self, **extra_option_names: str) -> None:
        self._option_names = R_OPTION_NAMES | extra_option_names

    def format_option(self, name: str) -> str:
        return super().format_option(self._option_names.get(name, name))

    def format_value(self, value: Any) -> str:
        """Return `value` as an R literal."""
        if isinstance(value, list | tuple):
            return f"c({self.format_values(value)})" if value else "character()"
        if value is None:
            return "NULL"
        return str(value).upper() if isinstance(value, bool) else repr(value)

    def format_setting(self, name: str, value: Any) -> str:
        return f"{self._option_names.get(name, name)} = {self.format_value(value)}"

    def format_column(self, name: str) -> str:
        return f"the column {name!r}"


R_FORMATTER = RMessageFormatter()
