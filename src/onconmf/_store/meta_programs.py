"""The entries that the record of meta-programs has beside those of other programs."""

from typing import Any

import numpy as np
import pandas as pd

from .._genes import get_gene_labels
from .._programs.meta.estimator import MetaProgramNMF


def build_meta_program_entries(
    estimator: MetaProgramNMF, patient_names: pd.Index, var: pd.DataFrame, labels: list[str]
) -> dict[str, Any]:
    """Return the entries on the patients of the meta-programs, and on each patient's own programs.

    `patient_names` has the name of each patient index, and `labels` the label of each of `patient_programs_`.
    """
    names = np.array(list(map(str, patient_names)), object)
    programs = estimator.patient_programs_
    has_program = pd.DataFrame(estimator.has_program_, names).rename(columns=str)
    program_table = pd.DataFrame(
        {
            "patient": names[estimator.program_patients_],
            "meta_program": estimator.assignments_,
            "stability": np.array([program.stability for program in programs], float),
            "active_fraction": np.array([program.active_fraction for program in programs], float),
            "label": np.array(labels, object),
        }
    )
    genes = np.concatenate([np.empty(0, int), *(program.markers for program in programs)])
    gene_table = pd.DataFrame(
        {
            "row": np.repeat(np.arange(len(programs)), [len(program.markers) for program in programs]),
            "gene": np.asarray(get_gene_labels(var), object)[genes],
        }
    )
    return {
        "recurrent": True,
        "n_patients": estimator.has_program_.sum(axis=0),
        "has_program": has_program[estimator.is_fitted_],
        "left_out": names[~estimator.is_fitted_],
        "patient_programs": program_table,
        "patient_program_genes": gene_table,
    }
