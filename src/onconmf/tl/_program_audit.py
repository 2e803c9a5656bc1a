"""The audit of a fit of programs, by which `write_model` leaves out what rests on too few patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._classify import Model
from .._classify.disclosure.audit import AuditInput, audit_bulk_programs, audit_programs
from .._engine.matrix import Array
from .._obs_columns import encode_patients
from .._preprocessing.data import PreprocessedData
from .._programs.activity import compute_activity_thresholds
from .._programs.base import ProgramEstimator
from .._programs.bulk.estimator import BulkConsensusNMF
from .._programs.meta.estimator import MetaProgramNMF
from .._store.results.programs import TOP_GENE_COUNT
from .._store.results.signatures import select_signature_genes


def audit_program_model(
    estimator: ProgramEstimator, data: PreprocessedData, patients: pd.Series | None
) -> Model:
    """Return the model of the fitted `estimator` with its audit. Without `patients`, each row counts as one."""
    patient_ids = np.arange(len(estimator.usage_)) if patients is None else encode_patients(patients)
    inputs = AuditInput.from_data(data, patient_ids, estimator.is_active)
    top_columns = estimator.rank_genes(TOP_GENE_COUNT)
    is_bulk = isinstance(estimator, BulkConsensusNMF)
    signature_columns = select_signature_genes(top_columns, estimator.gene_scores_, is_bulk)[0]
    model = estimator.model_
    inputs = replace(inputs, steps=model.preprocessor.steps_)
    columns = model.preprocessor.genes_
    if is_bulk:
        activities = estimator.marker_activities_
        audit = audit_bulk_programs(inputs, data.view.weights, activities, columns, signature_columns)
        return replace(model, audit=audit)
    return replace(model, audit=audit_programs(inputs, columns, signature_columns))


def _weight_patient_cells(estimator: MetaProgramNMF, patient: int, rows: Array) -> Array:
    """Return the weight of one patient's `rows` in each meta-program and the background. Each column sums to 1 or 0."""
    usage = estimator.usage_[rows]
    is_member = (usage > compute_activity_thresholds(usage)) & estimator.has_program_[patient]
    is_member = np.column_stack([is_member, np.ones(len(rows), bool)])
    return np.asarray(is_member / np.maximum(is_member.sum(axis=0), 1))


def audit_meta_program_model(estimator: MetaProgramNMF, data: PreprocessedData) -> Model:
    """Return the model of the fitted `estimator` with its audit. As in the fit, all patients have equal weight."""
    model = estimator.model_
    patient_ids = np.zeros(len(estimator.usage_), int)
    group_weights = np.zeros((len(patient_ids), model.k), np.float32)
    for patient, rows in estimator.patient_cells_.items():
        patient_ids[rows] = patient
        group_weights[rows] = _weight_patient_cells(estimator, patient, rows)
    inputs = replace(AuditInput.from_data(data, patient_ids, group_weights), steps=model.preprocessor.steps_)
    audit = audit_programs(inputs, model.preprocessor.genes_, estimator.rank_genes(TOP_GENE_COUNT))
    # The background has every patient, and so is never the cause of a refusal.
    audit = replace(audit, patient_counts=audit.patient_counts[:-1], is_dominated=audit.is_dominated[:-1])
    return replace(model, audit=audit)
