"""The code and the software versions that reproduce a result."""

import platform
from importlib.metadata import version
from inspect import signature

from .. import tl
from .._preprocessing.scale import SCALES
from .._store import Result, ScoreResult
from ._class_methods import get_effective_params
from ._methods import describe_upstream_steps
from ._provenance import Provenance

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "anndata", "statsmodels", "matplotlib")
_POSITIONAL_ARGUMENTS = {"nmf_project": "adata, reference", "nmf_score": "adata, programs"}


def format_versions(result: Result | ScoreResult) -> str:
    """Return the version of onconmf that made `result`, and the installed versions of Python and the libraries."""
    versions = [f"onconmf {result.record['version']}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in _LIBRARIES]
    return ", ".join(versions)


def format_python_call(result: Result | ScoreResult) -> str:
    """Return the call of a `tl` function that reproduces `result`, with every option explicit."""
    params = dict(result.params) if isinstance(result, ScoreResult) else get_effective_params(result)
    params["key_added"] = result.keys.record
    if params.get("scale") not in SCALES:
        params.pop("scale", None)
    parameter_names = signature(getattr(tl, result.tool_name)).parameters
    literals = {name: repr(params[name]) for name in parameter_names if name in params}
    # Arrays are not stored among the options, so the code has placeholders for them.
    if params.get("mask_var") == "array":
        literals["mask_var"] = "your_mask"
    if params.get("init", "random") not in ("random", "nndsvd"):
        literals["init"] = "your_start"
    # The sets that labelled the programs are recorded only by their source.
    for stage in result.stages:
        if stage.name == "program_labels" and "gene_sets" in parameter_names:
            source = stage.parameters["source"]
            if source != "bundled":
                literals["gene_sets"] = repr(source) if source == "hallmark" else "your_gene_sets"

    positional_arguments = _POSITIONAL_ARGUMENTS.get(result.tool_name, "adata")
    keyword_arguments = ", ".join(f"{name}={literal}" for name, literal in literals.items())
    call = f"onconmf.tl.{result.tool_name}({positional_arguments}, {keyword_arguments})"
    if describe_upstream_steps(result, Provenance()):
        return f"# With adata prepared, and its genes marked, as above.\n{call}"
    return call
