"""Tables of gene programs and their genes."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import check_count
from .._genes import get_gene_symbols
from .._obs_columns import read_batch_labels
from .._store import ProgramUsageResult, read_programs
from .._store.programs import build_patient_entries

_LISTED_GENE_COUNT = 10
"""The number of genes in the column "top_genes"."""


def get_patient_entries(result: ProgramUsageResult) -> dict[str, Any]:
    """Return the entries of `build_patient_entries` for the present cells, or {} if their patients are unknown.

    The stored entries are reused if the number of cells has not changed since the fit.
    """
    adata = result.adata
    record = result.record
    if {"n_patients", "patients"} <= set(record) and adata.n_obs == record["shape"][0]:
        return {"n_patients": record["n_patients"], "patients": record["patients"]}
    patient_columns = result.params.get("patient")
    if not (patient_columns and adata.n_obs and set(patient_columns) <= set(adata.obs)):
        return {}
    return build_patient_entries(result.is_active, read_batch_labels(adata, patient_columns), result.member)


def programs(adata: AnnData, *, key: str = "programs") -> pd.DataFrame:
    """Return a summary of each gene program.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_programs` or `tl.nmf_meta_programs`, or a projection on one.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `program`. `stability` is the fraction of runs that found it, and a program that is
    not `stable` should not be reported as a finding. `n_cells` and `n_patients` count the cells and the patients in
    which it is active, among those that are in `adata` now. For bulk samples, `n_samples` replaces `n_cells`.
    `n_patients` is included only if patients are known. Then come `mean_usage` and `top_genes`. `label` says what the
    top genes mark, and is empty if no gene set fits. `compartment` is "stroma", "immune", "normal tissue", "technical"
    or else "tumour", and is empty if the genes are not recognised.

    For meta-programs, `n_patients` and `patients` are the patients that had each in the fit, and `stability` is the
    mean of their own programs. The table is empty if none recurs.
    """
    result = read_programs(adata, key, allow_empty=True)
    columns = {
        "program": result.to_categorical(np.arange(result.k)),
        "stability": result.stability,
        "stable": result.is_stable,
        f"n_{result.member}s": result.is_active.sum(axis=0),
        "mean_usage": result.usage.sum(axis=0, dtype=float) / max(result.has_usage.sum(), 1),
    }
    if result.has_patient_programs:
        fit = result.patient_programs
        columns["n_patients"] = fit.has_program.sum(axis=0)
        columns["patients"] = [", ".join(fit.patients[patient_mask]) for patient_mask in fit.has_program.T]
    elif patient_entries := get_patient_entries(result):
        columns["n_patients"] = patient_entries["n_patients"]
    top_genes = result.top_genes.iloc[:_LISTED_GENE_COUNT]
    columns["top_genes"] = [", ".join(top_genes[str(index)]) for index in range(result.k)]
    columns["label"] = result.labels
    columns["compartment"] = result.compartments
    return pd.DataFrame(columns, copy=True)


def patient_programs(adata: AnnData, n_genes: int | None = 10, *, key: str = "programs") -> pd.DataFrame:
    """Return the stable programs that were found in each patient alone, from which the meta-programs were made.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_meta_programs`.
    n_genes
        At most this many marker genes of each program are listed. With None, all of its up to 50 are.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `program` of each `patient`, numbered within the patient. `meta_program` is missing
    for a program that recurs in fewer than three patients, which is not a finding. `stability` is the fraction of runs
    that found it, and `active_fraction` that of the patient's cells in which it is active. Then come `top_genes`, and
    their `label`.
    """
    result = read_programs(adata, key, allow_empty=True)
    gene_count = None if n_genes is None else check_count("n_genes", n_genes, 1, 10**9)
    table = result.patient_programs.table
    table.insert(1, "program", table.groupby("patient").cumcount())
    table["meta_program"] = result.to_categorical(table["meta_program"].to_numpy())
    top_genes = [", ".join(genes[:gene_count]) for genes in result.patient_programs.gene_lists]
    table.insert(table.columns.get_loc("label"), "top_genes", top_genes)
    return table


def program_genes(adata: AnnData, n_genes: int | None = 50, *, key: str = "programs") -> pd.DataFrame:
    """Return the genes of each program, with the highest score first.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_programs` or `tl.nmf_meta_programs`.
    n_genes
        This many genes are returned for each program. With None, all genes are returned.
    key
        The result is read from this key.

    Returns
    -------
    The table has the columns `program`, `rank` (from 1), `gene` (as in `var_names`), `symbol` (if any is known),
    `score` and `expression`. The last two describe a cell that uses this program alone: `score` is the number of
    standard deviations by which the gene is above its mean, and `expression` is its fraction of the cell's counts.
    For bulk samples, `score` is the rise of the gene's logarithm with the program, in standard deviations of a typical
    gene. For meta-programs, it is the gene's mean correlation with the program within its patients.
    """
    result = read_programs(adata, key, allow_empty=True)
    max_gene_count = None if n_genes is None else check_count("n_genes", n_genes, 1, 10**9)
    ranked_genes = result.rank_genes(max_gene_count)
    genes_per_program = len(ranked_genes)
    gene_indices = ranked_genes.T.ravel()
    program_indices = np.repeat(np.arange(result.k), genes_per_program)
    columns = {
        "program": result.to_categorical(program_indices),
        "rank": np.tile(np.arange(genes_per_program) + 1, result.k),
        "gene": adata.var_names[gene_indices],
    }
    symbols = get_gene_symbols(adata.var)
    if any(symbols):
        columns["symbol"] = symbols[gene_indices]
    columns["score"] = result.scores[gene_indices, program_indices]
    columns["expression"] = result.expression[gene_indices, program_indices]
    return pd.DataFrame(columns)
