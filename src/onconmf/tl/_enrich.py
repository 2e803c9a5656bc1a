"""`nmf_enrich`: the gene sets that are higher or lower in each class or program."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import check_count
from .._engine.matrix import Array
from .._input import check_writable
from .._messages import Text
from .._preprocessing.steps import ChunkReader
from .._stats.enrichment import (
    META_PROGRAM_TAIL,
    MatchedSets,
    compute_class_enrichment,
    compute_program_enrichment,
    select_expressed_genes,
    select_varying_genes,
)
from .._stats.inter_gene_correlation import ClassifiedMatrix
from .._store import ClassResult, ProgramUsageResult, read_any_result
from .._store.write import write_finding
from ._expression import read_expression
from ._gene_sets import match_gene_sets, read_gene_sets

_MIN_SAMPLES = 4

type SetMatcher = Callable[[pd.DataFrame, Array], MatchedSets]
"""Matches the gene sets to the candidate rows of a `var` table."""


def _build_program_record(result: ProgramUsageResult, match_sets: SetMatcher) -> dict[str, Any]:
    """Return the enrichment table of the programs, and the number of background genes."""
    expression = result.expression
    if result.is_average:
        raise ValueError(Text("Comparing gene sets takes two programs, but there is one."))
    matched_sets = match_sets(result.adata.var, select_expressed_genes(expression))
    table = compute_program_enrichment(
        result.scores, expression, matched_sets, META_PROGRAM_TAIL if result.is_recurrent else 0.5
    )
    return {"table": table, "n_background": len(matched_sets.gene_indices)}


def _build_class_record(
    result: ClassResult, match_sets: SetMatcher, layer: str | None, scale: str, normalize: bool
) -> dict[str, Any]:
    """Return the enrichment table of the non-empty classes, and the number of background genes."""
    nonempty_classes = np.flatnonzero(result.class_sizes)
    class_count = len(nonempty_classes)
    sample_count = int(result.class_sizes.sum())
    if class_count < 2 or sample_count < _MIN_SAMPLES:
        template = (
            "Comparing gene sets takes two classes and {min_samples} samples, but there are {class_count} and "
            "{sample_count:,}."
        )
        raise ValueError(
            Text(template, min_samples=_MIN_SAMPLES, class_count=class_count, sample_count=sample_count)
        )
    consecutive_classes = np.where(result.classes >= 0, np.searchsorted(nonempty_classes, result.classes), -1)
    expression = read_expression(result, layer, scale, normalize)
    log_transform = expression.data.fit_log_transform()
    read_chunk = log_transform.transform if log_transform.pseudocount else ChunkReader()
    matrix = ClassifiedMatrix(expression.source, read_chunk, consecutive_classes)
    sums = matrix.compute_sums()

    matched_sets = match_sets(result.adata.var, select_varying_genes(sums))
    table = compute_class_enrichment(matrix, sums, matched_sets)
    table["cluster"] = nonempty_classes[table["cluster"]]
    return {"table": table, "n_background": len(matched_sets.gene_indices)}


def nmf_enrich(
    adata: AnnData,
    gene_sets: str | PathLike[str] | Mapping[str, Iterable[Any]] = "hallmark",
    *,
    min_genes: int = 5,
    key: str = "nmf",
    layer: str | None = None,
    scale: str = "auto",
    normalize: bool = True,
    copy: bool = False,
) -> AnnData | None:
    """Find the gene sets, such as pathways, that are higher or lower in each class than in the others.

    A set's genes are compared with all other measured genes, whether or not the fit used them. The test is CAMERA
    (Wu and Smyth 2012) on winsorised moderated t statistics. Each set's inter-gene correlation is estimated
    from the residuals, and divided by the variance of the genes' z-scores. Human genes are matched by symbol,
    Entrez number or Ensembl id.

    In gene programs, the scores of a set's genes are compared with those of other genes of similar expression, by
    pre-ranked CAMERA. The matrix is not read, so `layer`, `scale` and `normalize` have no effect.

    Parameters
    ----------
    adata
        With a result of `nmf_cluster`, `nmf`, `nmf_project` or `nmf_programs`. Sparse, backed and Dask matrices are
        read in chunks. Of a MuData, the largest data type that has the sets' genes is used.
    gene_sets
        `"hallmark"` for the 50 human hallmark sets of MSigDB, the path of a GMT file, or a dict of lists of genes.
        The genes of a file or dict may differ from the data's in letter case, as ACTB does from mouse Actb.
    min_genes
        Sets with fewer measured genes are left out.
    key
        The result's key. Where there are only programs, the default stands for `"programs"`.
    layer
        The values to compare. By default those that were factorised or projected.
    scale
        What the values are, as in `nmf_markers`.
    normalize
        Whether to allow for library size, as in `nmf_markers`.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the copy if `copy`. Sets `uns["nmf_enrichment"]`, which `get.enrichment` reads.
    """
    check_writable(adata, copy)
    result = read_any_result(adata, key)
    min_genes = check_count("min_genes", min_genes, 2, 10**6)
    sets, source_name = read_gene_sets(gene_sets)
    # The hallmarks are the default, so only sets that the user has supplied may be of another species than the data.
    match_sets = partial(match_gene_sets, sets, min_genes=min_genes, ignore_case=source_name != "hallmark")
    # Of several data types, the one with most features is the likeliest to have the sets' genes.
    modalities = sorted(result.modalities.items(), key=lambda item: -item[1].adata.n_vars)
    errors = []
    for data_type, candidate in modalities or [("", result)]:
        try:
            if isinstance(candidate, ProgramUsageResult):
                record = _build_program_record(candidate, match_sets)
            else:
                class_result = cast(ClassResult, candidate)
                record = _build_class_record(class_result, match_sets, layer, scale, normalize)
        except ValueError as error:
            errors.append(error)
            continue
        record |= {"gene_sets": source_name, "n_sets": len(sets), "test": "camera"}
        if data_type:
            record["data_type"] = data_type
        return write_finding(result, result.keys.enrichment, record, copy)
    raise errors[0]
