"""Writing gene programs for other tools: as the spectra of cNMF and starCAT, and as a GMT file."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import check_choice, check_count
from .._engine.matrix import Array
from .._input import read_dataset
from .._messages import Text
from .._preprocessing.chunks import expand_rows
from .._preprocessing.class_sums import compute_class_sums
from .._preprocessing.equal_depth import make_linear_reader
from .._preprocessing.statistics import compute_statistics
from .._store import ProgramUsageResult, read_programs
from ._atomic_write import replace_atomically, resolve_output_path

_SPECTRA_KINDS = ("starcat", "tpm", "score")
_SEPARATOR_BY_EXTENSION = {".txt": "\t", ".tsv": "\t", ".csv": ","}
_TPM_TOTAL = 1e6
_BACKGROUND_NAME = "background"
"""The last row of a starCAT reference of meta-programs, which by themselves do not make a whole cell."""


def _resolve_path(path: str | os.PathLike[str], extensions: list[str]) -> Path:
    """Return the file to write. Raise a ValueError unless it has one of `extensions`, by which readers know it."""
    output_path = resolve_output_path(path, f"programs{extensions[0]}")
    if output_path.suffix.lower() not in extensions:
        template = "The name of the file must end in {extensions}, but it is {name!r}."
        raise ValueError(Text(template, extensions=" or ".join(extensions), name=output_path.name))
    return output_path


def _compute_tpm_deviations(result: ProgramUsageResult) -> Array:
    """Return the standard deviation of each gene's TPM in the matrix of the fit, shape (n_vars,)."""
    dataset = read_dataset(result.adata, result.params.get("layer"))
    data = result.model.preprocessor.transform(dataset, expects_dropouts=result.observations == "cells")
    if not data.scale.is_multiplicative:
        template = (
            "Spectra for starCAT take the genes' variances in unlogged values, but the matrix now has the scale "
            "{name:value}. Restore the fitted values, or pass {@kind='tpm'} or {@kind='score'}."
        )
        raise ValueError(Text(template, name=data.scale.name))
    source = data.dataset.source
    read = make_linear_reader(data.statistics, data.scale)
    totals = compute_statistics(source, read).library_size
    groups = np.where((totals > 0) & result.has_usage, 0, -1)
    sums = compute_class_sums(source, read, groups, 1, np.where(totals > 0, totals, 1) / _TPM_TOTAL)
    return sums.compute_overall_moments()[1]


def _compute_background_tpm(result: ProgramUsageResult) -> Array:
    """Return the spectrum of the meta-programs' background in the model's genes, and else 0, shape (n_vars,)."""
    is_present = result.gene_columns >= 0
    fractions = result.model.parts[-1, 0, is_present].astype(float)
    return expand_rows(fractions * _TPM_TOTAL, result.gene_columns[is_present], result.adata.n_vars, 0)


def _build_spectra(result: ProgramUsageResult, kind: str) -> pd.DataFrame:
    """Return the spectra of this `kind`, with programs in rows and genes in columns."""
    if result.is_model_file:
        raise ValueError(
            "A model file has no spectra. Pass the fitted object, or write its top genes as a GMT file."
        )
    genes = result.adata.var_names.rename(None)
    if kind == "score":
        return pd.DataFrame(result.scores.T, result.names, genes)
    scale = result.model.preprocessor.scale_
    if not scale.is_multiplicative:
        template = (
            "Programs of values with the scale {name:value} have no spectra in TPM. Pass {@kind='score'}."
        )
        raise ValueError(Text(template, name=scale.name))
    totals = result.expression.sum(axis=0, dtype=float)
    spectra = pd.DataFrame(
        (result.expression * _TPM_TOTAL / np.where(totals > 0, totals, 1)).T, result.names, genes
    )
    if kind == "tpm":
        return spectra
    if result.is_recurrent:
        spectra.loc[_BACKGROUND_NAME] = _compute_background_tpm(result)
    deviations = _compute_tpm_deviations(result)
    is_written = result.is_gene_used & (deviations > 0)
    return spectra.loc[:, is_written] / deviations[is_written]


def write_spectra(
    adata: AnnData, path: str | os.PathLike[str], *, kind: str | None = None, key: str = "programs"
) -> None:
    """Write gene programs in a format of cNMF and starCAT, with programs in rows and genes in columns.

    Unlike a model file, the table is not checked for numbers that rest on one or two patients.

    Parameters
    ----------
    adata
        With a result of `tl.nmf_programs`.
    path
        The file to write: `.txt` or `.tsv`, which starCAT reads, or `.csv`. One that exists is replaced.
    kind
        `"starcat"` is a reference for starCAT: the fitted genes in TPM, each divided by its standard deviation in the
        matrix. `"tpm"` is cNMF's `gene_spectra_tpm`, and `"score"` its `gene_spectra_score`, which have all genes. By
        default it is the first of these words that the file's name has, and otherwise `"starcat"`, or `"score"` for
        values that cannot be unlogged.
    key
        The result's key.
    """
    check_choice("kind", kind, (None, *_SPECTRA_KINDS))
    output_path = _resolve_path(path, list(_SEPARATOR_BY_EXTENSION))
    result = read_programs(adata, key)
    if kind is None:
        default_kind = "starcat" if result.model.preprocessor.scale_.is_multiplicative else "score"
        kind = next((word for word in _SPECTRA_KINDS if word in output_path.stem.lower()), default_kind)
    spectra = _build_spectra(result, kind)
    with replace_atomically(output_path) as temporary_path:
        spectra.to_csv(
            temporary_path, sep=_SEPARATOR_BY_EXTENSION[output_path.suffix.lower()], float_format="%.7g"
        )


def _format_gmt_line(fields: list[str]) -> str:
    """Return `fields` between tabs. The format has no quoting, so white space within a field becomes a space."""
    return "\t".join(" ".join(field.split()) for field in fields) + "\n"


def write_gene_sets(
    adata: AnnData, path: str | os.PathLike[str], *, n_genes: int = 50, key: str = "programs"
) -> None:
    """Write the top genes of each program as a GMT file, for GSEA, Enrichr and other tools.

    Each line has the program's name, its label or "na", and its genes from the highest score down, as symbols where
    those are known.

    Parameters
    ----------
    adata
        With a result of `tl.nmf_programs` or a projection on one, or a model file.
    path
        The file to write, such as `"programs.gmt"`. One that exists is replaced.
    n_genes
        The largest number of genes of a program. Only genes with a positive score are written.
    key
        The result's key.
    """
    gene_count = check_count("n_genes", n_genes, 1, 10**6)
    output_path = _resolve_path(path, [".gmt"])
    result = read_programs(adata, key)
    table = result.build_signatures(gene_count)
    table = table[table["weight"] > 0]
    lines = [
        _format_gmt_line([name, label or "na", *table["gene"][table["program"] == index].unique()])
        for index, (name, label) in enumerate(zip(result.names, result.labels, strict=True))
    ]
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text("".join(lines), encoding="utf-8", newline="\n")
