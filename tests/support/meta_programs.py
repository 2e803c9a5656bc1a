"""Simulated tumours with planted meta-programs, and a fit of them that is computed once per process."""

from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import onconmf as on

GENE_COUNT = 800
GENE_NAMES = np.array([f"g{index}" for index in range(GENE_COUNT)], object)
MARKER_COUNT = 30
PATIENTS = tuple(f"Smith_{letter}" for letter in "abcdef")
"""The surname is a distinctive string that tests can search for in files."""
SHARED_PATIENT_COUNTS = (6, 4, 3)
"""Shared program j is in the first `SHARED_PATIENT_COUNTS[j]` patients, so a fit finds them in this order."""

_SHUFFLED_GENES = np.random.default_rng(0).permutation(GENE_COUNT)
_MARKER_BLOCKS = _SHUFFLED_GENES[: 20 * MARKER_COUNT].reshape(20, MARKER_COUNT)
_PRIVATE_BLOCK_START = 5
MARKER_SETS = {f"shared{index}": list(GENE_NAMES[_MARKER_BLOCKS[index]]) for index in range(3)}
PRIVATE_SETS = {
    patient: list(GENE_NAMES[_MARKER_BLOCKS[_PRIVATE_BLOCK_START + index]])
    for index, patient in enumerate(PATIENTS)
}
"""The marker genes of each patient's own program."""


def _simulate_tumour(index, cell_count, has_program, rng):
    """Return the counts and the activities of the shared programs of tumour `index`."""
    levels = np.random.default_rng(1).gamma(2, 1, GENE_COUNT)
    copy_ratios = np.repeat(rng.choice([0.5, 1, 1, 1.5, 2], 20), GENE_COUNT // 20)
    blocks = [*range(len(has_program)), _PRIVATE_BLOCK_START + index]
    shape = cell_count, len(blocks)
    activities = (rng.random(shape) < 0.25) * rng.uniform(0.6, 1.2, shape) * np.append(has_program, True)
    means = np.tile(levels * copy_ratios * rng.lognormal(0, 0.2, GENE_COUNT), (cell_count, 1))
    for block, activity in zip(blocks, activities.T, strict=True):
        means[:, _MARKER_BLOCKS[block]] *= 1 + 4 * activity[:, None]
    means *= rng.lognormal(7.5, 0.3, (cell_count, 1)) / means.sum(axis=1, keepdims=True)
    return rng.poisson(means).astype(np.float32), activities[:, :-1]


def simulate_tumours(
    seed=0, shared_patient_counts=SHARED_PATIENT_COUNTS, cell_counts=(150, 90, 200, 120, 100, 160)
):
    """Return counts of tumours with copy-number effects, a private program each, and the shared programs.

    The tumours are named in `obs["patient"]`, and the planted activities are in `obsm["true"]`.
    """
    rng = np.random.default_rng(seed)
    tumours = [
        _simulate_tumour(index, cell_count, index < np.array(shared_patient_counts), rng)
        for index, cell_count in enumerate(cell_counts)
    ]
    counts, activities = map(np.vstack, zip(*tumours, strict=True))
    names = [f"Smith_{chr(ord('a') + index)}" for index in range(len(cell_counts))]
    obs = pd.DataFrame({"patient": np.repeat(names, cell_counts)})
    obs.index = [f"c{seed}_{index}" for index in range(len(obs))]
    return AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=GENE_NAMES), obsm={"true": activities})


@cache
def _fit_once(shared_patient_counts):
    adata = simulate_tumours(0, shared_patient_counts)
    on.tl.nmf_meta_programs(adata, "patient", gene_sets=MARKER_SETS, n_jobs=1)
    return adata


def copy_meta_program_fit(shared_patient_counts=SHARED_PATIENT_COUNTS):
    """Return `simulate_tumours(0, shared_patient_counts)` with its meta-programs, labelled by `MARKER_SETS`.

    With `()`, nothing is shared, and the fit has warned that it found none.
    """
    return _fit_once(shared_patient_counts).copy()
