"""Tables of a result itself: its classes, its factors, its survey of ranks and its data types."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store import Keys, Result, StoredSurvey, read_any_result, read_programs, read_result, read_survey
from .._store.labels import as_categorical
from .._store.read import has_programs, resolve_key


def list_survey_class_names(adata: AnnData, key: str, survey: StoredSurvey) -> list[list[str]]:
    """Return the class names at each rank of `survey`.

    A rank whose classes equal those of the fit under `key` has the fit's names. Other ranks have "0", "1" and so on.
    """
    names_by_rank = [list(map(str, range(rank))) for rank in survey.table["k"]]
    with suppress(ValueError):  # A survey can exist without a fit.
        result = read_result(adata, key)
        for rank_index, class_indices in enumerate(survey.classes.T):
            if len(names_by_rank[rank_index]) == result.k and np.array_equal(class_indices, result.classes):
                names_by_rank[rank_index] = result.names
    return names_by_rank


def concatenate_modalities(result: Result, build_table: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """Return `build_table(result)`, or for a MuData, the tables of its modalities with a first column "data_type"."""
    if not result.modalities:
        return build_table(result)
    table_by_modality = {name: build_table(modality) for name, modality in result.modalities.items()}
    table = pd.concat(table_by_modality, names=["data_type"])
    return table.reset_index("data_type").reset_index(drop=True)


def classes(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return each sample's class and its usage of each component.

    Parameters
    ----------
    adata
        It must hold classes or gene programs, either fitted or projected.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `sample`. `cluster` is its class, which is missing if it has none, or for gene
    programs, the cell's main program. `nearest`, `confidence`, `silhouette`, `core` and `distance` follow if the result
    has them. The last columns are `usage_0`, `usage_1` and so on. A sample that has several barcodes in a MuData is
    listed under the first.
    """
    result = read_any_result(adata, key)
    columns = {"sample": adata.obs_names, "cluster": result.to_categorical(result.classes)}
    if result.keys.nearest in adata.obs:
        columns["nearest"] = adata.obs[result.keys.nearest].array
    for measure in ("confidence", "silhouette", "core", "distance"):
        values = result.get_measure(measure)
        if values is not None:
            columns[measure] = values
    for name, usage in zip(result.names, result.usage.T, strict=True):
        columns[f"usage_{name}"] = usage
    if "recurrent" in result.record and (background_usage := result.get_measure("background")) is not None:
        columns["background"] = background_usage
    table = pd.DataFrame(columns, copy=True)
    return table[~result.is_alias].reset_index(drop=True) if result.is_alias.any() else table


def _build_metagene_table(result: Result) -> pd.DataFrame:
    columns = {"gene": result.adata.var_names, "used": result.is_gene_used}
    for name, loadings in zip(result.names, result.loadings.T, strict=True):
        columns[f"loading_{name}"] = loadings
    return pd.DataFrame(columns, copy=True)


def metagenes(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return each gene's loading in each component.

    Parameters
    ----------
    adata
        It must hold classes or gene programs that were fitted on it.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `gene`. `used` says whether the gene was in the fit, and `loading_0`, `loading_1` and
    so on are 0 if it was not. For gene programs, the loadings are the scores, which every gene has. For a MuData, the
    first column is `data_type`.
    """
    return concatenate_modalities(read_any_result(adata, key), _build_metagene_table)


def ranks(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return the measures of quality at each number of classes or programs that was tried.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_rank`, of `tl.nmf_cluster` without k, or of `tl.nmf_programs`.
    key
        The result is read from this key.

    Returns
    -------
    For classes, the table has a row for each `k`, and `best` marks the recommended one, if there is one. For gene
    programs, it has a row for each `n_programs`, with the `least_stability` and the `mean_stability` of the programs.
    """
    if has_programs(adata, resolve_key(adata, key)) and Keys(key).rank not in adata.uns:
        return read_programs(adata, key).rank_table
    return read_survey(adata, key).table


def rank_classes(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return each sample's class at each number of classes that was tried.

    Parameters
    ----------
    adata
        It must hold a result of `tl.nmf_rank`, or of `tl.nmf_cluster` without k.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `sample`, with its class in the columns `k2`, `k3` and so on.
    """
    survey = read_survey(adata, key)
    names_by_rank = list_survey_class_names(adata, key, survey)
    columns = {"sample": adata.obs_names}
    for class_names, class_indices in zip(names_by_rank, survey.classes.T, strict=True):
        columns[f"k{len(class_names)}"] = as_categorical(class_indices, class_names)
    return pd.DataFrame(columns)


def data_types(mdata: Any, *, key: str = "nmf") -> pd.DataFrame:
    """Return how much each data type of a MuData contributed to its classes.

    Parameters
    ----------
    mdata
        This MuData must hold a result of `tl.nmf_cluster`.
    key
        The result is read from this key.

    Returns
    -------
    The table has a row for each `data_type`, with its `n_samples`, `n_features` and `scale`. `n_used` is the number of
    its features in which the classes were found, and `weight` is its fraction of the joint table. `explained_variance`
    is the fraction of its variance that lies between the classes. `contribution` is its fraction of the variance
    between the classes in all data types.
    """
    record = read_result(mdata, key).record
    if "data_types" not in record:
        raise ValueError(
            f"The result {key!r} is of one data type. Pass the MuData that `tl.nmf_cluster` was given."
        )
    return record["data_types"].reset_index(drop=True).copy()
