"""The model of meta-programs: a background that all cells have, plus each program's increase of its markers."""

from dataclasses import replace

import numpy as np

from ..._classify.model import Model
from ..._engine.matrix import Array, as_source
from ..._preprocessing.data import PreprocessedData
from ..._preprocessing.steps import ChunkReader
from ..activity import compute_activity_thresholds
from ..config import ProgramConfig
from ..counts import CountReader, read_cell_counts
from ..unmeasured_genes import find_excess_zeros
from ..usage import build_model, normalize_rows
from .config import MetaProgramConfig
from .patient_fit import PatientFit
from .usage import Activities


def select_model_genes(
    fits: list[PatientFit],
    marker_lists: list[Array],
    gene_levels: Array,
    program_config: ProgramConfig,
    config: MetaProgramConfig,
) -> Array:
    """Return the top markers and the most expressed genes, less those that a patient's study lacks."""
    n_detected = np.array([fit.n_detected for fit in fits])
    is_usable = (gene_levels > 0) & ~find_excess_zeros(n_detected, program_config.zero_fill)[0].any(axis=0)
    ranked_genes = np.argsort(-gene_levels, kind="stable")
    gene_lists = [ranked_genes[is_usable[ranked_genes]][: config.n_background_genes]]
    gene_lists += [markers[is_usable[markers]][: config.n_model_markers] for markers in marker_lists]
    return np.unique(np.concatenate(gene_lists))


def _calibrate_effects(
    activities: Activities,
    patient_rows: list[Array],
    program_config: ProgramConfig,
    config: MetaProgramConfig,
) -> tuple[Array, Array]:
    """Return each effect's coefficient in a cell without the program, and its increase at a usage of 1.

    The units give all programs the same typical usage, so that they can be compared within a cell.
    """
    baselines = [activities.estimate_baselines(rows, program_config) for rows in patient_rows]
    values = np.vstack(list(map(activities.subtract_baselines, patient_rows, baselines, strict=True)))
    typical_values = 2 * compute_activity_thresholds(values) + 1e-30
    saturation = np.quantile((values / typical_values).sum(axis=1), config.saturation_quantile)
    return np.mean(baselines, axis=0), typical_values * max(saturation, 1)


def fit_meta_model(
    data: PreprocessedData,
    fits: list[PatientFit],
    patient_cells: list[Array],
    genes: Array,
    effects: Array,
    program_config: ProgramConfig,
    config: MetaProgramConfig,
    rng: np.random.Generator,
) -> tuple[Model, Array]:
    """Return the model of the columns `genes`, and the programs' spectra in all genes, in the shape of `effects`.

    `effects` (n_programs, n_genes) are the increases of the genes' fractions, in any unit. All patients have equal
    weight, so that a large one neither decides the usage nor shows in a model file.
    """
    mean_cell = np.mean([fit.gene_fractions for fit in fits], axis=0, dtype=float)
    gene_weights = 1 / np.sqrt(np.mean([fit.gene_variances[genes] for fit in fits], axis=0, dtype=float))

    cells_per_patient = max(config.n_calibration_cells // len(fits), config.min_patient_cells)
    samples = [rng.permutation(cells)[:cells_per_patient] for cells in patient_cells]
    cells = np.sort(np.concatenate(samples))
    counts = read_cell_counts(data, CountReader.from_data(data, genes), cells)
    loadings = np.vstack([effects, mean_cell])[:, genes] * gene_weights
    activities = Activities.from_source(
        as_source(counts), ChunkReader(weights=gene_weights), loadings, config
    )
    patient_rows = [np.searchsorted(cells, sample) for sample in samples]
    baselines, units = _calibrate_effects(activities, patient_rows, program_config, config)

    background = np.maximum(mean_cell + baselines @ effects, config.min_background_fraction * mean_cell)
    spectra = normalize_rows(np.vstack([background + units[:, None] * effects, background]))
    model = build_model(data, genes, gene_weights, spectra[:, genes])
    levels = mean_cell[genes] * model.class_usage[0] * model.preprocessor.gene_weights_
    preprocessor = model.preprocessor.replace_state(gene_levels=levels)
    return replace(model, preprocessor=preprocessor, has_background=True), spectra[:-1]
