"""`nmf_cluster` and `nmf_rank`: consensus clustering of samples, and the survey of ranks."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._checks import as_seed, check_count
from .._cluster.estimator import ConsensusClustering
from .._cluster.methods import resolve_method
from .._engine.matrix import Array
from .._engine.options import DEFAULT_MAX_ITER, MAX_COMPONENTS, check_components
from .._messages import Note, Text, WarningNote, emit_notes
from .._obs_columns import get_obs_column
from .._preprocessing.data import PreprocessedData
from .._store.containers import is_mudata
from .._store.keys import PROGRAMS_KEY
from .._store.write import write_survey
from ._confounding import check_confounding
from ._data_type_results import check_data_types, collect_joint_params, write_data_types
from ._data_types import JointData, preprocess_data_types
from ._dominant_genes import report_dominant_genes
from ._excluded_genes import collect_genes, find_control_exclusions, find_sex_exclusions
from ._fitting import (
    FitRequest,
    check_fitted_columns,
    collect_params,
    emit_fit_notes,
    make_fit_request,
    preprocess_request,
    write_fit,
)
from ._option_docs import insert_option_docs
from ._program_choice import Programs
from ._program_genes import ProgramChoice, choose_programs, preprocess_program_genes

_EXPECTED_MAX_RANK = 8
"""The largest rank that the memory check and the variance filter assume when `ranks` is None."""


def _get_clustered_scale(adata: AnnData | MuData, scale: str) -> str:
    """Return the scale of the matrix that is clustered. A MuData's joint table is centred, whatever `scale` is."""
    return "centred" if is_mudata(adata) else scale


def _check_random_start(init: Any) -> None:
    """Raise a ValueError unless `init` is "random"."""
    if isinstance(init, str) and init == "random":
        return
    template = (
        "A consensus compares runs from different starts, so {@init} must be 'random', not {actual}. 'nndsvd' and "
        "given starts are deterministic: every run would be the same, and any k would look stable. "
        "Use them with {#nmf}."
    )
    description = repr(init) if isinstance(init, str) else f"a {type(init).__name__}"
    raise ValueError(Text(template, actual=description))


def _check_ranks(request: FitRequest, ranks: Iterable[int] | None) -> list[int] | None:
    """Validate `ranks`, and return its distinct values in ascending order. None, which requests a search, is kept."""
    if request.options.n_runs < 2:
        template = (
            "Choosing k compares runs, so {@n_runs} must be at least 2, not {n_runs}. With one run, give "
            "{@n_components}."
        )
        raise ValueError(Text(template, n_runs=request.options.n_runs))
    check_components(2, request.adata.shape, min_rank=2)
    if ranks is None:
        return None
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        template = "{@ranks} must list the ranks to try, such as {#some_ranks}, not {ranks!r}."
        raise ValueError(Text(template, ranks=ranks))
    max_rank = min(*request.adata.shape, MAX_COMPONENTS)
    distinct_ranks = {check_count("ranks", rank, 2, max_rank) for rank in ranks}
    if not distinct_ranks:
        raise ValueError(Text("{@ranks} is empty. List the ranks to try, such as {#some_ranks}."))
    return sorted(distinct_ranks)


def _read_patients(request: FitRequest) -> Array | None:
    """Return each sample's integer patient ID, shape (n_obs,), or None if `request.patient` is None.

    A sample with a missing value in that column gets -1.
    """
    if request.patient is None:
        return None
    return np.asarray(pd.factorize(get_obs_column(request.adata, request.patient))[0])


def _read_surveyed_classes(request: FitRequest, data: PreprocessedData, k: int | None) -> Array | None:
    """Return the fitted samples' classes at rank `k` in the stored survey, so that a later fit keeps their numbering.

    Return None if there is no survey, if it lacks `k`, or if it left one of these samples unclassified.
    """
    survey_record = request.adata.uns.get(request.keys.rank, {})
    classes_by_rank = request.adata.obsm.get(request.keys.rank)
    if classes_by_rank is None or len(survey_record.get("table", ())) != classes_by_rank.shape[1]:
        return None
    is_requested_rank = survey_record["table"]["k"].to_numpy() == k
    classes = np.asarray(classes_by_rank)[data.view.sample_mask][:, is_requested_rank].ravel()
    return classes.astype(int) if classes.size and np.all(classes >= 0) else None


def _make_estimator(request: FitRequest, choice: ProgramChoice | None) -> ConsensusClustering:
    preprocessing = request.preprocessing
    estimator = ConsensusClustering(
        request.options, preprocessing.method, bool(preprocessing.balance), request.n_threads, request.client
    )
    if is_mudata(request.adata):  # The joint table's columns are not those of any `var`.
        return estimator
    var = request.adata.var
    all_genes = np.arange(len(var))
    exclusions = find_control_exclusions(var, all_genes)
    if not (estimator.is_ensemble or request.keep_sex_genes):  # The ensemble never sees these.
        exclusions += find_sex_exclusions(var, all_genes)
    return replace(estimator, nuisance_genes=collect_genes(exclusions), requires_gaps=choice is not None)


def _preprocess_input(
    request: FitRequest, choice: ProgramChoice | None, scale: Any, max_rank: int, with_log_features: bool
) -> tuple[PreprocessedData, JointData | None]:
    """Return the data to cluster and, for a MuData, its preprocessed data types. Emit the preprocessing notes."""
    joint = preprocess_data_types(request, scale, max_rank) if is_mudata(request.adata) else None
    if choice is not None:
        data = preprocess_program_genes(request, choice, max_rank, with_log_features)
    else:
        data = preprocess_request(request, max_rank, with_log_features) if joint is None else joint.data
    emit_notes(*data.notes)
    if max_rank > 1 and data.statistics.has_identical_samples:
        raise ValueError(
            "All samples have the same values in the genes in use, so there are no classes to find."
        )
    return data, joint


def _collect_cluster_params(
    request: FitRequest, choice: ProgramChoice | None, data: PreprocessedData, scale: Any, **extra_params: Any
) -> dict[str, Any]:
    """Return the options of `nmf_cluster` or `nmf_rank` under their stored names, including `extra_params`."""
    method = request.preprocessing.method or "auto"
    params = collect_params(request, data, method=method, patient=request.patient, **extra_params)
    if is_mudata(request.adata):
        params |= collect_joint_params(request, scale)
    if choice is not None:
        params |= choice.params
    return params


def _check_confounders(
    request: FitRequest, estimator: ConsensusClustering, joint: JointData | None
) -> list[Note]:
    """Return warnings if the classes are confounded with a technical column, library size or the removed effects."""
    data = estimator.data_
    clustering = estimator.clustering_
    if joint is not None:
        return check_data_types(request, joint, data, clustering)
    return [
        *check_fitted_columns(request, request.adata, data, clustering),
        *check_confounding(data, clustering.classes, clustering.evidence),
    ]


def _write_rank_survey(
    target: Any,
    request: FitRequest,
    estimator: ConsensusClustering,
    params: dict[str, Any],
    extra_notes: Iterable[Note] = (),
) -> None:
    """Store the survey of ranks of the fitted `estimator` in `target`, with its notes and `extra_notes`."""
    data = estimator.data_
    assert estimator.survey_ is not None
    write_survey(
        target,
        request.keys,
        replace(data, notes=(*data.notes, *estimator.notes_, *extra_notes)),
        estimator.survey_,
        params,
        stages=(*data.stages, *estimator.stages_),
        config=(data.preprocessor.config, *estimator.configs_),
    )


def _fit_classes(
    request: FitRequest,
    choice: ProgramChoice | None,
    scale: Any,
    k: int | None,
    ranks: list[int] | None,
    patients: Array | None,
) -> Any:
    """Find `k` classes, or choose k from `ranks`, and return the object in which the result was stored."""
    estimator = _make_estimator(request, choice)
    max_rank = k or max(ranks or [_EXPECTED_MAX_RANK])
    data, joint = _preprocess_input(request, choice, scale, max_rank, estimator.needs_log_features(k))
    surveyed_classes = _read_surveyed_classes(request, data, k)
    estimator.fit(data, k, ranks=ranks, patients=patients, reference_classes=surveyed_classes)
    data = estimator.data_
    clustering = estimator.clustering_
    survey = estimator.survey_

    emit_notes(*estimator.notes_)
    if survey is not None:
        note_type = WarningNote if survey.best == 1 else Note
        emit_notes(note_type("chosen_k", "{reason}", reason=survey.reason))
    confounder_warnings = [
        *report_dominant_genes(request.adata, joint, clustering),
        *_check_confounders(request, estimator, joint),
    ]
    emit_notes(*confounder_warnings)
    fit_notes = emit_fit_notes(clustering, request.options)
    notes = [*data.notes, *estimator.notes_, *fit_notes, *confounder_warnings]

    target = request.get_target()
    params = _collect_cluster_params(request, choice, data, scale, init="random", chosen=k is None)
    if survey is not None:
        _write_rank_survey(target, request, estimator, params)
    params = {"n_components": clustering.k} | params
    stages = (*data.stages, *estimator.stages_)
    configs = (data.preprocessor.config, *estimator.configs_)
    if joint is None:
        write_fit(request, target, data, clustering, params, notes, stages, configs)
    else:
        write_data_types(request, joint, target, data, clustering, params, notes, stages, configs)
    return target


def _survey_ranks(
    request: FitRequest,
    choice: ProgramChoice | None,
    scale: Any,
    ranks: list[int] | None,
    patients: Array | None,
) -> Any:
    """Survey `ranks`, and return the object in which the survey was stored."""
    max_rank = max(ranks or [_EXPECTED_MAX_RANK])
    data, joint = _preprocess_input(request, choice, scale, max_rank, with_log_features=True)
    estimator = _make_estimator(request, choice).fit_survey(data, ranks, patients=patients)
    assert estimator.survey_ is not None
    emit_notes(*estimator.notes_, Note("chosen_k", "{reason}", reason=estimator.survey_.reason))
    gene_warnings = report_dominant_genes(request.adata, joint, estimator.clustering_)
    emit_notes(*gene_warnings)
    emit_fit_notes(estimator.clustering_, request.options)
    target = request.get_target()
    _write_rank_survey(
        target, request, estimator, _collect_cluster_params(request, choice, data, scale), gene_warnings
    )
    return target


@insert_option_docs
def nmf_cluster(
    adata: AnnData | MuData,
    n_components: int | None = None,
    *,
    ranks: Iterable[int] | None = None,
    programs: Programs = None,
    programs_key: str = PROGRAMS_KEY,
    method: str = "auto",
    patient: str | None = None,
    batch: str | Iterable[str] | None = None,
    covariates: str | Iterable[str] | None = None,
    keep_sex_genes: bool = False,
    solver: str = "auto",
    solver_options: Mapping[str, float] | None = None,
    norm: str | None = "auto",
    gene_filter: str | None = "auto",
    filter_fraction: float = 0.5,
    balance: bool | None = None,
    n_runs: int | None = None,
    init: str = "random",
    max_iter: int = DEFAULT_MAX_ITER,
    stop: str | None = "auto",
    tol: float | None = None,
    dtype: str = "float32",
    scale: str = "auto",
    negatives: str = "auto",
    layer: str | None = None,
    mask_var: Any = "auto",
    rng: Any = 0,
    n_jobs: int | None = None,
    client: Any = None,
    key_added: str = "nmf",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Find classes of samples as the consensus of many factorisations.

    Parameters
    ----------
    adata
        Samples in rows and genes in columns, or a `MuData` with several data types. For a `MuData`, `scale`,
        `layer` and `mask_var` may be dicts by data type.
    n_components
        The number of classes, k. None chooses it as `nmf_rank` does. Where the data show no classes, there is a
        warning, and all samples are put in one.
    ranks
        The ranks to choose from, where `n_components` is None.
    init
        Only `"random"`: a consensus of identical runs would mean nothing.
    {consensus_options}
    {shared_options}

    Returns
    -------
    None, or the copy if `copy`. Sets `obs["nmf"]` (the classes), `obs["nmf_confidence"]`, `obs["nmf_silhouette"]`,
    `obs["nmf_core"]`, `obsm["X_nmf"]` (usage), `obsm["nmf_runs"]`, `varm["nmf"]` (loadings), `var["nmf_used"]`,
    `uns["nmf"]` and, up to 5,000 samples, `obsp["nmf_consensus"]`. Class `"2"` is column 2 of both factors.
    `uns["nmf"]["evidence"]` grades the classes as `"clear"`, `"weak"` or `"none"`,
    unless both k and a `solver` are given. Where k was chosen, also sets the fields of `nmf_rank`.
    `uns["nmf"]["excluded_genes"]` names any genes that were kept from shaping the classes, and
    `uns["nmf"]["dominant_genes"]` any few genes on which the difference between two classes rests.
    A MuData gets the fields of the samples, and each of its data types a whole result with the same classes.
    """
    options, preprocessing = resolve_method(
        method, _get_clustered_scale(adata, scale), negatives, balance, solver, rng=as_seed(rng),
        solver_options=solver_options, norm=norm, gene_filter=gene_filter, filter_fraction=filter_fraction,
        n_runs=n_runs, max_iter=max_iter, stop=stop, tol=tol, dtype=dtype,
    )  # fmt: skip
    request = make_fit_request(
        adata, options, preprocessing, layer=layer, mask_var=mask_var, n_jobs=n_jobs, client=client,
        key_added=key_added, copy=copy, patient=patient, batch=batch, covariates=covariates,
        keep_sex_genes=keep_sex_genes,
    )  # fmt: skip
    _check_random_start(init)
    if n_components is not None and ranks is not None:
        raise ValueError(Text("Give {@n_components} to set k, or {@ranks} to choose it from, but not both."))
    k = None if n_components is None else check_components(n_components, adata.shape)
    ranks = _check_ranks(request, ranks) if k is None else None
    patients = _read_patients(request)
    with choose_programs(request, programs, programs_key) as (request, choice):
        target = _fit_classes(request, choice, scale, k, ranks, patients)
    return target if copy else None


@insert_option_docs
def nmf_rank(
    adata: AnnData | MuData,
    ranks: Iterable[int] | None = None,
    *,
    programs: Programs = None,
    programs_key: str = PROGRAMS_KEY,
    method: str = "auto",
    patient: str | None = None,
    batch: str | Iterable[str] | None = None,
    covariates: str | Iterable[str] | None = None,
    keep_sex_genes: bool = False,
    solver: str = "auto",
    solver_options: Mapping[str, float] | None = None,
    norm: str | None = "auto",
    gene_filter: str | None = "auto",
    filter_fraction: float = 0.5,
    balance: bool | None = None,
    n_runs: int | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    stop: str | None = "auto",
    tol: float | None = None,
    dtype: str = "float32",
    scale: str = "auto",
    negatives: str = "auto",
    layer: str | None = None,
    mask_var: Any = "auto",
    rng: Any = 0,
    n_jobs: int | None = None,
    client: Any = None,
    key_added: str = "nmf",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Find consensus classes at several ranks, and recommend one.

    Parameters
    ----------
    adata
        Samples in rows and genes in columns, or a `MuData` with several data types. For a `MuData`, `scale`,
        `layer` and `mask_var` may be dicts by data type.
    ranks
        The ranks to try. By default, the search starts at 2 and continues while the evidence grows.
    {consensus_options}
    {shared_options}

    Returns
    -------
    None, or the copy if `copy`. Sets `uns["nmf_rank"]`, with `table` (a row per k), `best` (1 where the data show no
    classes), `evidence` (`"clear"`, `"weak"` or `"none"`), `also` (other ranks that are real too) and `reason`;
    and `obsm["nmf_rank"]`, with a column of classes for each row of the table. A class
    keeps its number from one rank to the next.
    """
    options, preprocessing = resolve_method(
        method, _get_clustered_scale(adata, scale), negatives, balance, solver, rng=as_seed(rng),
        solver_options=solver_options, norm=norm, gene_filter=gene_filter, filter_fraction=filter_fraction,
        n_runs=n_runs, max_iter=max_iter, stop=stop, tol=tol, dtype=dtype,
    )  # fmt: skip
    request = make_fit_request(
        adata, options, preprocessing, layer=layer, mask_var=mask_var, n_jobs=n_jobs, client=client,
        key_added=key_added, copy=copy, patient=patient, batch=batch, covariates=covariates,
        keep_sex_genes=keep_sex_genes,
    )  # fmt: skip
    ranks = _check_ranks(request, ranks)
    patients = _read_patients(request)
    with choose_programs(request, programs, programs_key) as (request, choice):
        target = _survey_ranks(request, choice, scale, ranks, patients)
    return target if copy else None
