"""The documentation site. `vignettes` here is a link to the repository's directory of that name."""

import os
import re
from pathlib import Path

from docutils import nodes

import onconmf

project = "onconmf"
author = "the onconmf developers"
copyright = author
release = onconmf.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_custom_sections = ["Returns"]  # Ours are prose, which would otherwise be read as a type.
strip_signature_backslash = True
toc_object_entries_show_parents = "hide"

# The tutorials show their figures only with Jupyter's own back end, which this variable would replace.
os.environ.pop("MPLBACKEND", None)
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600  # The first fit compiles.
nb_merge_streams = True
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"

# These tutorials read public cohorts that lie beside the checkout. Without them, they show their code alone.
if not (Path(__file__).resolve().parents[2] / "shared" / "data" / "cohorts").is_dir():
    nb_execution_excludepatterns = [
        "vignettes/rna-seq.md",
        "vignettes/validation.md",
        "vignettes/pancreas.md",
        "vignettes/single-cell.md",
    ]

html_theme = "furo"
html_title = f"onconmf {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_sourcelink = False

_SIBLING_DIRECTORY_LINK = re.compile(r"\]\(\.\./(?:docs/|(?=vignettes/))([\w/-]+)\.md\)")
_PROGRESS_BAR = re.compile(r"NMF: +\d+%\|[^|]*\| [\d:]+<[\d:?]+\s*")


def _convert_sibling_links(app, docname, source):
    """Convert links between the sibling directories docs/ and vignettes/ to paths within the site."""
    source[0] = _SIBLING_DIRECTORY_LINK.sub(r"](/\1)", source[0])


def _list_outdated_vignettes(app, env, added, changed, removed):
    """Return all vignettes as outdated, since the package that they run may have changed."""
    return [name for name in env.found_docs if name.startswith("vignettes/")]


def _drop_progress_bars(app, doctree):
    """Remove progress bars from the cells' output, which records each of their updates."""
    for block in list(doctree.findall(nodes.literal_block)):
        if "stderr" in block["classes"]:
            block.rawsource = _PROGRESS_BAR.sub("", block.astext()).strip()
            block[:] = [nodes.Text(block.rawsource)]
            if not block.rawsource:
                block.parent.remove(block)


def setup(app):
    app.connect("doctree-read", _drop_progress_bars)
    app.connect("source-read", _convert_sibling_links)
    app.connect("env-get-outdated", _list_outdated_vignettes)
