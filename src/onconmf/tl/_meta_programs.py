"""`nmf_meta_programs`: the gene programs that recur among tumours."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import as_seed
from .._engine.options import Options
from .._engine.workers import limit_blas_threads
from .._input import read_dataset
from .._messages import Note, Text, WarningNote, emit_notes, truncate_names
from .._preprocessing.options import PreprocessingOptions
from .._programs.meta.config import MAX_PATIENTS, MetaProgramConfig
from .._programs.meta.estimator import MetaProgramNMF, check_patient_count
from .._programs.observations import ObservationConfig, detect_observations
from .._store.meta_programs import build_meta_program_entries
from .._store.programs import build_patient_entries
from ._cell_programs import read_cells
from ._design import Columns, parse_column_names
from ._excluded_genes import restrict_program_genes
from ._fitting import FitRequest, make_fit_request
from ._program_audit import audit_meta_program_model
from ._program_fit import ProgramFit, ProgramOptions, explain_range_error, read_patients, store_program_fit
from ._program_labels import LabelStage
from ._program_notes import report_rows_without_usage

_FILL_NOTE = Note(
    "filled", "A missing value was taken as 0 in the search for programs, and left out of the usage."
)


def _check_patients(request: FitRequest, patients: pd.Series, config: MetaProgramConfig) -> None:
    """Raise a ValueError, before the fit, if `patients` cannot give meta-programs."""
    cell_counts = patients.value_counts()
    n_patients = int(np.count_nonzero(cell_counts >= config.min_patient_cells))
    if n_patients > MAX_PATIENTS:
        template = "{@patient} names {n:,} patients, but at most {limit:,} can be compared. Fit each cancer type apart."
        raise ValueError(Text(template, n=n_patients, limit=MAX_PATIENTS))
    if n_patients < config.min_patients and cell_counts.size >= config.min_patients:
        dataset = read_dataset(request.adata, request.layer, None, request.n_threads, request.client)
        if detect_observations(dataset, ObservationConfig()) == "samples":
            template = (
                "Meta-programs need many single cells of each patient, but the rows look like bulk samples. Find "
                "their programs with {#nmf_programs}."
            )
            raise ValueError(Text(template))
    check_patient_count(n_patients, cell_counts.size - n_patients, config)


def _report_left_out_cells(
    estimator: MetaProgramNMF, patient_names: pd.Index, n_unlabelled: int
) -> list[Note]:
    """Return warnings on the patients with too few cells, and on the cells without a patient."""
    notes: list[Note] = []
    if not estimator.is_fitted_.all():
        template = (
            "These patients have fewer than {min_cells} distinct cells, and were left out of the search for programs: "
            "{names:names}. Their cells still get a usage."
        )
        names = patient_names[~estimator.is_fitted_]
        fields = {"min_cells": estimator.config.min_patient_cells, "names": truncate_names(names, 50)}
        notes.append(WarningNote("small_patients", template, **fields))
    if n_unlabelled:
        template = "{n:,} cells have no patient, and were left out of the search for programs. They still get a usage."
        notes.append(WarningNote("no_patient", template, n=n_unlabelled))
    return notes


def _describe_recurrence(estimator: MetaProgramNMF) -> Note:
    """Return the note that is stored as the `reason` for the number of meta-programs, or a warning if it is 0."""
    fields = {
        "k": len(estimator.stability_),
        "n_programs": len(estimator.patient_programs_),
        "n_patients": int(estimator.is_fitted_.sum()),
        "n_private": int(np.count_nonzero(estimator.assignments_ < 0)),
        "min_patients": estimator.config.min_patients,
    }
    if not fields["k"]:
        template = (
            "No meta-programs were found: the {n_patients:,} patients have {n_programs:,} stable programs, but none "
            "recurs in {min_patients} patients beyond chance."
        )
        return WarningNote("no_programs", template, **fields)
    template = (
        ("{k} meta-programs recur" if fields["k"] > 1 else "{k} meta-program recurs")
        + " beyond chance, in at least {min_patients} of the {n_patients:,} patients. Of the patients' {n_programs:,} "
        "stable programs, those that do not recur ({n_private:,}) are not findings."
    )
    return Note("n_programs", template, **fields)


def nmf_meta_programs(
    adata: AnnData,
    patient: Columns,
    *,
    n_runs: int | None = None,
    n_top_genes: int = 2000,
    min_genes: int | None = None,
    scale: str = "auto",
    layer: str | None = None,
    mask_var: Any = "auto",
    keep_sex_genes: bool = False,
    gene_sets: Any = None,
    rng: Any = 0,
    n_jobs: int | None = None,
    client: Any = None,
    key_added: str = "programs",
    copy: bool = False,
) -> AnnData | None:
    """Find meta-programs: the gene programs that recur among the malignant cells of several tumours.

    Each patient's cells are fitted alone, as in `nmf_programs`, so no batch correction is needed. The programs that
    share more genes than chance allows, in at least three patients, are the meta-programs. There may be none.

    Parameters
    ----------
    adata
        Single cells of at least three patients, best as raw counts. It can be on disk, or hold a Dask array.
    patient
        The column of `adata.obs` that names each cell's patient or tumour. A patient with fewer than 30 cells is left
        out of the search, as are cells without a label. Those cells still get a usage.
    n_runs
        The number of runs for each patient. By default, 8.
    n_top_genes
        The number of variable genes that are fitted in each patient. Every gene gets a score.
    mask_var
        The genes that may be fitted and compared: a column of `adata.var`, a Boolean array, or None for all. `"auto"`
        is `var["highly_variable"]` where that exists.
    gene_sets
        The sets that label the meta-programs, such as known meta-programs: a GMT file, a dict of gene lists, or
        `"hallmark"`. By default, the bundled marker lists.
    client
        A `distributed.Client`, over whose workers the patients are distributed.
    min_genes, scale, layer, keep_sex_genes, rng, n_jobs, key_added, copy
        These work as in `nmf_programs`.

    Returns
    -------
    None, or the copy if `copy`. Sets the fields of `nmf_programs`, with a column for each meta-program. A cell's usage
    sums to 1 with `obs["programs_background"]`, and `obs["programs"]` is missing if no meta-program is active in it.
    `get.programs` lists the meta-programs, and `get.patient_programs` each patient's own.
    """
    patient_columns = parse_column_names("patient", patient)
    request = make_fit_request(
        adata,
        Options(rng=as_seed(rng)),
        PreprocessingOptions(scale, method="ensemble"),
        layer=layer,
        mask_var=None,
        n_jobs=n_jobs,
        client=client,
        key_added=key_added,
        copy=copy,
        keep_sex_genes=keep_sex_genes,
    )
    options = ProgramOptions.from_arguments(adata, None, n_runs, n_top_genes, min_genes, mask_var)
    patients = read_patients(request, patient_columns)
    if patients is None:
        raise ValueError(Text("{@patient} must name the column of {#obs} that has each cell's patient."))
    estimator = MetaProgramNMF(
        options.n_runs or MetaProgramConfig.n_runs,
        options.n_top_genes,
        request.options.rng,
        request.n_threads,
        client,
    )
    _check_patients(request, patients, estimator.config)
    candidate_genes, exclusion_notes = restrict_program_genes(
        adata.var, options.candidate_genes, request.keep_sex_genes
    )
    label_stage = LabelStage.from_option(gene_sets, adata.var)
    emit_notes(*label_stage.input_notes)

    with explain_range_error(), limit_blas_threads():
        data, moments, rows, input_notes = read_cells(request, options, estimator.program_config, _FILL_NOTE)
        patient_indices, patient_names = pd.factorize(patients, sort=True)
        estimator.fit(data, moments, patient_indices[rows], len(patient_names), candidate_genes)
        estimator.model_ = audit_meta_program_model(estimator, data)

    reason = _describe_recurrence(estimator)
    notes = [
        *exclusion_notes,
        *_report_left_out_cells(estimator, patient_names, int(np.count_nonzero(patient_indices[rows] < 0))),
        reason,
        *report_rows_without_usage(estimator, adata.obs_names[rows]),
    ]
    emit_notes(*notes)
    configs = [data.preprocessor.config, estimator.program_config, estimator.config]
    fit = ProgramFit(estimator, rows, estimator.n_runs, configs, input_notes, notes)
    labels = [
        label_stage.labeller.label_rows(program.markers).label for program in estimator.patient_programs_
    ]
    return store_program_fit(
        request,
        options,
        fit,
        "cells",
        patient_columns,
        label_stage,
        label_stage.label_programs(estimator),
        [*label_stage.input_notes, *input_notes, *notes],
        reason=str(reason),
        **build_patient_entries(estimator.is_active, patients.iloc[rows], "cell")
        | build_meta_program_entries(estimator, patient_names, adata.var, labels),
    )
