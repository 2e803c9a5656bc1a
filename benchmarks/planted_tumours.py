"""Simulated malignant cells of many tumours, with copy-number effects, private programs and shared ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

SEGMENT_COUNT = 40
"""The genes lie on this many chromosome arms."""


@dataclass(frozen=True)
class CohortDesign:
    """What all tumours of a cohort have in common."""

    gene_levels: np.ndarray
    """Each gene's relative expression without any program, shape (n_genes,)."""
    shared_effects: np.ndarray
    """Each shared program's increase of each gene, as a multiple of its level, shape (n_shared, n_genes)."""
    has_program: np.ndarray
    """Shape (n_tumours, n_shared)."""
    cell_counts: np.ndarray
    depth: float
    program_size: int
    fold_change: float
    is_graded: bool
    """Whether the activities are continuous. Otherwise a program is on or off."""
    is_multiplicative: bool
    """Whether the effects of a cell's programs multiply. Otherwise they add."""
    dispersion: float


def draw_effects(n_genes, program_size, fold_change, rng):
    """Return a program's increase of each gene, shape (n_genes,). Its genes are random, so programs can overlap."""
    effects = np.zeros(n_genes)
    size = round(program_size * rng.uniform(0.7, 1.4))
    effects[rng.choice(n_genes, size, replace=False)] = (fold_change - 1) * rng.lognormal(0, 0.4, size)
    return effects


def draw_design(rng, n_shared=None, n_tumours=None, n_genes=None, median_cells=None, depth=None):
    """Return a design. What is not given is random. The first shared program is in exactly three tumours."""
    n_tumours = n_tumours or int(rng.integers(8, 41))
    n_shared = int(rng.integers(2, 11)) if n_shared is None else n_shared
    n_genes = n_genes or int(rng.choice([1500, 3000, 6000]))
    median_cells = median_cells or rng.uniform(150, 400)
    program_size = int(rng.choice([40, 60, 100, 150]))
    fold_change = rng.uniform(3, 6)
    tumour_counts = rng.integers(3, n_tumours + 1, n_shared)
    tumour_counts[:1] = 3
    has_program = np.array([rng.permutation(n_tumours) < count for count in tumour_counts], bool)
    effects = np.array([draw_effects(n_genes, program_size, fold_change, rng) for _ in range(n_shared)])
    return CohortDesign(
        gene_levels=rng.lognormal(0, rng.uniform(0.8, 1.5), n_genes),
        shared_effects=effects.reshape(n_shared, n_genes),
        has_program=has_program.reshape(n_shared, n_tumours).T,
        cell_counts=(median_cells * rng.lognormal(0, 0.7, n_tumours)).clip(60).astype(int),
        depth=depth or n_genes * rng.uniform(0.7, 2),
        program_size=program_size,
        fold_change=fold_change,
        is_graded=rng.random() < 0.5,
        is_multiplicative=rng.random() < 0.5,
        dispersion=rng.uniform(0.05, 0.3),
    )


def draw_activities(n_cells, n_programs, is_graded, rng):
    """Return each cell's activity of each program, shape (n_cells, n_programs)."""
    shape = n_cells, n_programs
    if is_graded:
        return rng.beta(0.4, 1.6, shape) * 1.5
    return (rng.random(shape) < rng.uniform(0.1, 0.35, n_programs)) * rng.uniform(0.6, 1.2, shape)


def simulate_tumour(design, index, rng):
    """Return a tumour's sparse counts, and its cells' activities of the shared programs (n_cells, n_shared)."""
    n_cells = design.cell_counts[index]
    n_genes = len(design.gene_levels)
    copy_ratios = rng.choice([0.5, 1, 1.5, 2], SEGMENT_COUNT, p=[0.15, 0.65, 0.15, 0.05])
    levels = design.gene_levels * copy_ratios[np.arange(n_genes) * SEGMENT_COUNT // n_genes]
    levels = levels * rng.lognormal(0, 0.3, n_genes)

    # Each tumour uses its own four fifths of a shared program's genes.
    shared_effects = design.shared_effects[design.has_program[index]]
    shared_effects = shared_effects * (rng.random(shared_effects.shape) < 0.8)
    private_effects = [
        draw_effects(n_genes, design.program_size, design.fold_change, rng) for _ in range(rng.integers(1, 4))
    ]
    effects = np.vstack([shared_effects, *private_effects])
    activities = draw_activities(n_cells, len(effects), design.is_graded, rng)
    factors = np.exp(activities @ np.log1p(effects)) if design.is_multiplicative else 1 + activities @ effects

    means = levels * factors
    depths = design.depth * rng.lognormal(0, 0.3) * rng.lognormal(0, 0.4, (n_cells, 1))
    means *= depths / means.sum(axis=1, keepdims=True)
    counts = rng.poisson(means * rng.gamma(1 / design.dispersion, design.dispersion, means.shape))
    shared_activities = np.zeros((n_cells, len(design.shared_effects)))
    shared_activities[:, design.has_program[index]] = activities[:, : len(shared_effects)]
    return sparse.csr_matrix(counts.astype(np.float32)), shared_activities


def simulate_cohort(seed, **design_options):
    """Return the counts of a random cohort, with `obs["patient"]`.

    The truth is in `obsm["activities"]`, `varm["effects"]` and `uns["has_program"]`.
    """
    rng = np.random.default_rng(seed)
    design = draw_design(rng, **design_options)
    n_tumours = len(design.cell_counts)
    counts, activities = zip(
        *(simulate_tumour(design, index, rng) for index in range(n_tumours)), strict=True
    )
    patients = np.repeat([f"T{index:03}" for index in range(n_tumours)], design.cell_counts)
    return AnnData(
        sparse.vstack(counts, format="csr"),
        obs=pd.DataFrame({"patient": pd.Categorical(patients)}).rename(index=str),
        var=pd.DataFrame(index=[f"g{index}" for index in range(len(design.gene_levels))]),
        obsm={"activities": np.vstack(activities)},
        varm={"effects": design.shared_effects.T},
        uns={"has_program": design.has_program},
    )
