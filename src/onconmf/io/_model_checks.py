"""The checks by which a model is refused as a whole, because no redaction would make it safe or leave it usable."""

import numpy as np

from .._classify.config import ProjectionConfig
from .._classify.disclosure.audit import ModelAudit
from .._classify.disclosure.config import DisclosureConfig
from .._classify.disclosure.redaction import compute_retained_fractions, find_shared_genes, has_outlier_shift
from .._classify.overlap import describe_lost_classes
from .._engine.matrix import Array
from .._messages import Text, truncate_names
from .._store import ProgramUsageResult, Result

_REFUSAL = "The model cannot be shared: "


def _make_class_error(result: Result, is_refused: Array, patient_counts: Array) -> ValueError:
    """Return the error for the first kind of problem among the classes in the mask `is_refused`."""
    sample_counts = result.class_sizes if result.adata.n_obs else patient_counts
    advice = "Choose a smaller k, or leave those samples out."
    if np.any(is_refused & (sample_counts == 1)):
        is_refused = is_refused & (sample_counts == 1)
        problem = "has one sample, so its profile is that patient's values"
    elif np.any(is_refused & (sample_counts == 2)):
        is_refused = is_refused & (sample_counts == 2)
        problem = "has two samples, and every number must rest on at least three patients"
    else:
        problem = "rests on only one or two patients, whose values its profile would show"
        if not result.params.get("patient"):
            advice += (
                " Near-duplicates count as one patient, and outliers as none. If the near-duplicates are different "
                "patients, name the patients with {@patient} in {#nmf_cluster}."
            )
        else:
            advice += " Samples without a value in the column {@patient} count as one patient."
    names = truncate_names(np.array(result.names, object)[is_refused])
    return ValueError(
        Text(_REFUSAL + "the class {names:names} {problem}. " + advice, names=names, problem=problem)
    )


def _make_program_error(result: Result, is_refused: Array) -> ValueError:
    template = (
        _REFUSAL
        + "these programs rest on only one or two {units}, whose expression they show: {names:names}."
    )
    patient_columns = result.params.get("patient")
    if not patient_columns:
        template += " Choose a smaller {@n_programs}."
    elif result.record.get("recurrent"):
        template += " They are hardly used in their other patients."
    elif result.params.get("batch") or result.member == "sample":
        template += " Fit fewer programs with {@n_programs}, or more patients."
    else:
        template += (
            " To find the programs that patients share, use {#nmf_meta_programs}, or the patient as {@batch}."
        )
    if result.member == "cell" and patient_columns and patient_columns == result.params.get("batch"):
        template += (
            " Each batch was taken for a patient. If that is wrong, name the patients with {@patient}."
        )
    names = truncate_names(np.array(result.names, object)[is_refused])
    return ValueError(
        Text(template, units="patients" if patient_columns else f"{result.member}s", names=names)
    )


def check_stored_class_sizes(result: Result, config: DisclosureConfig) -> None:
    """Raise a ValueError if the model file `result` has a class of too few samples. Formats 1 and 2 store no sizes."""
    classifier = result.model.classifier
    if classifier is not None and classifier.has_gene_features:
        class_sizes = classifier.centroids_.class_sizes
        is_refused = (class_sizes > 0) & (class_sizes < config.min_patients)
        if is_refused.any():
            raise _make_class_error(result, is_refused, class_sizes)


def _check_patient_counts(result: Result, audit: ModelAudit, config: DisclosureConfig) -> None:
    if not isinstance(result, ProgramUsageResult):
        if audit.is_dominated.any():
            raise _make_class_error(result, audit.is_dominated, audit.patient_counts)
        return
    # The entry "n_patients" ignores a patient with only a few active cells, which the audit counts.
    patient_counts = result.record.get("n_patients", audit.patient_counts)
    is_refused = audit.is_dominated | (patient_counts < config.min_patients)
    if is_refused.any():
        raise _make_program_error(result, is_refused)


def _check_retained_genes(result: Result, audit: ModelAudit, config: DisclosureConfig) -> None:
    model = result.model
    is_usable = bool(np.all(compute_retained_fractions(model, audit) >= config.min_retained_fraction))
    is_shared = find_shared_genes(model, audit)
    if is_usable and model.classifier is not None:
        is_usable = describe_lost_classes(model, is_shared, result.names, ProjectionConfig()) is None
    if not is_usable:
        template = (
            _REFUSAL
            + "most of the genes that distinguish its {groups} are observed, or above their detection "
            "limit, in only one or two patients of a {group}. Fit fewer {groups}, or more patients."
        )
        raise ValueError(Text(template, group=result.group, groups=result.groups))


def check_shareable(result: Result, audit: ModelAudit, config: DisclosureConfig) -> None:
    """Raise a ValueError that names the cause, unless the redacted model of `result` is safe and usable."""
    _check_patient_counts(result, audit, config)
    if has_outlier_shift(result.model.preprocessor, audit, config):
        template = (
            _REFUSAL
            + "with {@negatives='shift'} it holds the lowest value of the matrix, which is one patient's "
            "outlier. Fit again with {@negatives='auto'}."
        )
        raise ValueError(Text(template))
    _check_retained_genes(result, audit, config)
