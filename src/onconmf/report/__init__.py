"""A result as one self-contained HTML page, which needs no network and runs no script."""

import os

from anndata import AnnData

from .._store import read_result_or_scores
from ..io._atomic_write import resolve_output_path

__all__ = ["write"]


def write(
    adata: AnnData, path: str | os.PathLike[str], *, key: str = "nmf", title: str | None = None
) -> None:
    """Write the report of a result as an HTML file.

    It includes the survey of ranks that the same values had when they were fitted, and the findings of
    `tl.nmf_enrich`, `tl.nmf_associate` and `tl.nmf_survival` that were made from these samples. Markers, and for
    human genes the hallmark pathways, are computed for the page if there are none. No field is set.

    The report of gene programs has their labels, stability, genes and pathways, and the cells or samples that use them.
    That of meta-programs also has their patients, the overlaps of the patients' programs, and those that do not recur.
    That of scores has the programs' source, the genes that were found, and the scores. All three include the findings
    of `tl.nmf_survival` and `tl.nmf_associate` for their key.

    Parameters
    ----------
    adata
        With a result of `tl.nmf_cluster`, `tl.nmf`, `tl.nmf_programs`, `tl.nmf_meta_programs`, `tl.nmf_project` or
        `tl.nmf_score`.
    path
        The file to write. One that exists is replaced, once the new page is whole.
    key
        The result's key, such as `"programs"` or `"scores"`. Where there are only programs, the default stands for
        them.
    title
        What the data are called on the page.
    """
    from ._page import write_page  # Imported here because it loads Jinja and matplotlib.

    result = read_result_or_scores(adata, key, allow_empty=True)
    write_page(result, resolve_output_path(path, "report.html"), title, add_missing_findings=True)
