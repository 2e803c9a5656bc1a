"""The Python and R packages have the same functions and options. These tests parse R's help pages, without R."""

import inspect
import re
from functools import cache
from operator import attrgetter
from pathlib import Path

import pytest

import onconmf as on
from onconmf.r.session import _figures
from onconmf.r.session._formatter import R_OPTION_NAMES
from onconmf.r.session._options import list_option_names

R_PACKAGE_DIRECTORY = Path(__file__).parents[2] / "R"

R_COUNTERPARTS = {
    "tl.nmf": "nmfFactorise",
    "tl.nmf_cluster": "nmfCluster",
    "tl.nmf_rank": "nmfRank",
    "tl.nmf_markers": "nmfMarkers",
    "tl.nmf_enrich": "nmfEnrich",
    "tl.nmf_associate": "nmfAssociate",
    "tl.nmf_survival": "nmfSurvival",
    "tl.nmf_project": "nmfProject",
    "tl.nmf_programs": "nmfPrograms",
    "tl.nmf_meta_programs": "nmfMetaPrograms",
    "tl.nmf_score": "nmfScore",
    "pp.select_genes": "nmfSelectGenes",
    "pp.clip_and_filter": "nmfClipAndFilter",
    "pp.log_transform": "nmfLogTransform",
    "get.classes": "nmfClasses",
    "get.metagenes": "nmfLoadings",
    "get.ranks": "nmfRank",
    "get.rank_classes": "nmfRank",
    "get.markers": "nmfMarkers",
    "get.enrichment": "nmfEnrich",
    "get.associations": "nmfAssociate",
    "get.survival": "nmfSurvival",
    "get.validation": "nmfValidation",
    "get.data_types": "nmfDataTypes",
    "get.programs": "nmfProgramTable",
    "get.program_genes": "nmfProgramGenes",
    "get.patient_programs": "nmfPatientPrograms",
    "get.scores": "nmfScores",
    "report.write": "nmfReport",
    "write_model": "writeModel",
    "write_spectra": "writeSpectra",
    "write_gene_sets": "writeGeneSets",
    "r.cross_check": "crossCheck",
}
R_ONLY_FUNCTIONS = {
    "nmfPlot": "the functions of pl",
    "nmfUsage": "obsm['X_nmf']",
    "nmfConsensus": "obsp['nmf_consensus']",
    "nmfInfo": "uns['nmf']",
    "nmfExperiment": "mdata[name]",
    "asNMFfit": "a class of R NMF",
    "nmfAvailable": "installs or locates Python",
    "nmfInstall": "installs or locates Python",
}
"""Each with its equivalent in Python, or the reason why it has none."""
R_ONLY_ARGUMENTS = {"nmfCluster": {"survey"}, "crossCheck": {"truth", "assay", "seed"}}
"""Python stores a rank survey in the AnnData, and takes the cross-check's options through `**options`."""
PYTHON_ONLY_PARAMETERS = {
    "copy": "R always returns a changed copy",
    "client": "R has no Dask",
    "group": "R users subset the data frame",
    "ax": "specific to matplotlib",
    "cmap": "specific to matplotlib",
    "save": "R's devices write files",
}
"""Each with the reason why R does not have it."""
R_NAME_BY_PARAMETER = R_OPTION_NAMES | {"mdata": "x"}
R_NAME_OVERRIDES = {
    "nmfMarkers": {"n_genes": "n"},
    "nmfProgramGenes": {"n_genes": "n"},
    "nmfPatientPrograms": {"n_genes": "n"},
    "writeGeneSets": {"n_genes": "n"},
    "nmfSelectGenes": {"n_top_genes": "n"},
    "nmfProject": {"key_added": "keyAdded"},
}


def list_public_functions(module_name):
    """Return the public names that a module of onconmf defines, without those that it imports from elsewhere."""
    module = getattr(on, module_name)
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    return [
        name for name in names if getattr(getattr(module, name), "__module__", "").startswith(module.__name__)
    ]


def get_python_parameters(dotted_name):
    """Return the parameter names of a function such as "tl.nmf", without `**options`."""
    parameters = inspect.signature(attrgetter(dotted_name)(on)).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}


@cache
def read_help_page(r_function):
    pages = (path.read_text("utf-8") for path in (R_PACKAGE_DIRECTORY / "man").glob("*.Rd"))
    return next(page for page in pages if f"\\alias{{{r_function}}}" in page)


def parse_r_arguments(r_function):
    """Return the argument names in the usage section of the help page of `r_function`."""
    usage = re.search(rf"^{r_function}\((.*?)\)$", read_help_page(r_function), re.MULTILINE | re.DOTALL)[1]
    return {argument.split("=")[0].strip() for argument in usage.split(",")}


def list_r_options(r_function):
    """Return the arguments of `r_function`, with `...` replaced by the names that its help page marks as code."""
    arguments = parse_r_arguments(r_function)
    if "..." not in arguments:
        return arguments
    page = read_help_page("nmfCluster" if r_function == "nmfRank" else r_function)
    return (arguments - {"..."}) | set(re.findall(r"\\code\{(\w+)", page))


def translate_parameters(r_function, python_parameters):
    """Return the names that `python_parameters` have in `r_function`, without those that only Python has."""
    r_names = R_NAME_BY_PARAMETER | R_NAME_OVERRIDES.get(r_function, {})
    return {r_names.get(name, name) for name in python_parameters - set(PYTHON_ONLY_PARAMETERS)}


def test_every_public_function_has_a_counterpart():
    python_functions = {"write_model", "write_spectra", "write_gene_sets", "r.cross_check"}
    for module_name in ("tl", "pp", "get", "report"):
        python_functions |= {f"{module_name}.{name}" for name in list_public_functions(module_name)}
    assert python_functions == set(R_COUNTERPARTS)
    namespace = (R_PACKAGE_DIRECTORY / "NAMESPACE").read_text()
    r_exports = set(re.findall(r"^export\((\w+)\)", namespace, re.MULTILINE))
    assert r_exports == set(R_COUNTERPARTS.values()) | set(R_ONLY_FUNCTIONS)


@pytest.mark.parametrize("python_function", R_COUNTERPARTS)
def test_every_python_parameter_exists_in_r(python_function):
    r_function = R_COUNTERPARTS[python_function]
    expected_options = translate_parameters(r_function, get_python_parameters(python_function))
    # In R a rank survey is a separate object, which needs no key.
    allowed_omissions = {"key"} if r_function == "nmfRank" else set()
    assert expected_options - list_r_options(r_function) <= allowed_omissions


@pytest.mark.parametrize("r_function", sorted(set(R_COUNTERPARTS.values())))
def test_every_r_argument_exists_in_python(r_function):
    python_parameters = set()
    for python_function, counterpart in R_COUNTERPARTS.items():
        if counterpart == r_function:
            python_parameters |= get_python_parameters(python_function)
    unmatched_arguments = (
        parse_r_arguments(r_function) - {"..."} - translate_parameters(r_function, python_parameters)
    )
    assert unmatched_arguments == R_ONLY_ARGUMENTS.get(r_function, set())


def test_every_figure_exists_in_r_with_the_same_options():
    result_figures = {name: figure.build_data for name, figure in _figures.RESULT_FIGURES.items()}
    figures = _figures.SURVEY_FIGURES | result_figures
    assert set(figures) == set(list_public_functions("pl"))
    for name, make_figure in figures.items():
        # In R, `gene_sets` are the sets to test, and `sets` are those to draw.
        parameters = {
            "sets" if parameter == "gene_sets" else parameter
            for parameter in get_python_parameters(f"pl.{name}")
        }
        expected_options = parameters - set(PYTHON_ONLY_PARAMETERS) - {"adata", "key", "show"}
        assert set(list_option_names(make_figure)) == expected_options, name
        assert f'"{name}"' in read_help_page("nmfPlot")
        assert translate_parameters("nmfPlot", parameters) <= list_r_options("nmfPlot"), name
