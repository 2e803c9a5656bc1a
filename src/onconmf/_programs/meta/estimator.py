"""Meta-programs, after Gavish et al. (2023, Nature 618:598), with tests in place of their thresholds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._engine.matrix import Array, Chunk
from ..._engine.row_groups import GroupTask, map_row_groups
from ..._messages import Text
from ..._preprocessing.chunks import get_entries, replace_entries
from ..._preprocessing.data import PreprocessedData
from ..._preprocessing.scale import Scale
from ..._preprocessing.steps import ChunkReader
from ..._stages import StageRecord
from ..base import NOT_FITTED, ProgramEstimator
from ..config import ProgramConfig
from ..counts import CountMoments, CountReader
from ..estimator import check_counts
from ..usage import split_background
from .config import PATIENT_CONFIG, MetaProgramConfig
from .grouping import assign_programs, find_distinct_groups, group_programs, select_group_genes
from .markers import OverlapTest, make_marker_matrix, select_markers, standardize_scores
from .patient_fit import PatientFit, PatientFitter, PatientProgram
from .presence import Presence, PresenceTest
from .spectra import fit_meta_model, select_model_genes
from .usage import compute_relative_usage, split_rows_by_patient

type _MapPatients = Callable[[dict[int, GroupTask]], Iterator[tuple[int, Any]]]
"""Yields each patient's index and the result of its task on its counts."""


@dataclass(frozen=True)
class _Candidates:
    """Groups of the patients' programs, measured in all patients. The first axis of each field is the group."""

    members: list[Array]
    """Indices into `patient_programs_`."""
    gene_lists: list[Array]
    """The genes that were tested."""
    has_program: Array
    """Shape (n_groups, n_patients)."""
    n_passed: Array
    """The number of patients in whom the test was passed."""
    scores: Array
    effects: Array
    """These two are the means of the fields of `Presence` over the patients that have the program."""

    def select_groups(self, indices: Array) -> _Candidates:
        members = [self.members[index] for index in indices]
        gene_lists = [self.gene_lists[index] for index in indices]
        return _Candidates(
            members,
            gene_lists,
            self.has_program[indices],
            self.n_passed[indices],
            self.scores[indices],
            self.effects[indices],
        )

    def select_markers(self, gene_levels: Array) -> list[Array]:
        """Return the genes of each group that were tested or whose scores exceed the noise, the highest score first."""
        marker_lists = []
        for scores, tested_genes in zip(self.scores, self.gene_lists, strict=True):
            genes = np.union1d(
                select_markers(standardize_scores(scores, gene_levels), gene_levels), tested_genes
            )
            marker_lists.append(genes[np.argsort(-scores[genes], kind="stable")])
        return marker_lists


def _read_float32_counts(read: CountReader, chunk: Chunk) -> Chunk:
    """Return `read(chunk)` in float32, which halves the time and memory of a patient's fit."""
    counts = read(chunk)
    return replace_entries(counts, get_entries(counts).astype(np.float32, copy=False))


def check_patient_count(n_patients: int, n_left_out: int, config: MetaProgramConfig) -> None:
    """Raise a ValueError if `n_patients` are too few for a program to recur."""
    if n_patients >= config.min_patients:
        return
    template = "Meta-programs need at least {min_patients} patients, but there are {n_patients}"
    if n_left_out:
        template += (
            ", besides {n_left_out:,} with fewer than {min_cells} distinct cells, or almost no genes in use"
        )
    template += ". Check {@patient}, or pool the cells with {#pooled_programs}."
    fields = {"min_patients": config.min_patients, "min_cells": config.min_patient_cells}
    raise ValueError(Text(template, n_patients=n_patients, n_left_out=n_left_out, **fields))


@dataclass(eq=False)
class MetaProgramNMF(ProgramEstimator):
    """Fits `ConsensusNMF` to each patient, and finds the programs that recur in more patients than chance allows.

    Programs are in descending order of their number of patients, and there may be none. A gene's score is its mean
    correlation with the program within those patients. The last component of `model_` is the background.
    """

    n_runs: int = MetaProgramConfig.n_runs
    n_top_genes: int = 2000
    seed: int = 0
    n_threads: int = 1
    client: Any = None
    """A `distributed.Client` for the patients."""
    program_config: ProgramConfig = PATIENT_CONFIG
    config: MetaProgramConfig = field(default_factory=MetaProgramConfig)

    is_fitted_: Array = field(default=NOT_FITTED, init=False)
    """Whether each patient had enough cells, shape (n_patients,)."""
    patient_cells_: dict[int, Array] = field(default=NOT_FITTED, init=False)
    """The ascending rows that were fitted, for each of those patients."""
    has_program_: Array = field(default=NOT_FITTED, init=False)
    """Whether each patient has each meta-program, shape (n_patients, n_programs)."""
    patient_programs_: list[PatientProgram] = field(default=NOT_FITTED, init=False)
    """The stable programs of all patients."""
    program_patients_: Array = field(default=NOT_FITTED, init=False)
    """The patient of each of `patient_programs_`."""
    assignments_: Array = field(default=NOT_FITTED, init=False)
    """The meta-program of each of `patient_programs_`, or -1."""

    def fit(
        self,
        data: PreprocessedData,
        moments: CountMoments,
        patients: Array,
        n_patients: int,
        candidate_genes: Array | None = None,
    ) -> Self:
        """Fit the meta-programs. The parameters are those of `ConsensusNMF.fit`, and each cell's patient index.

        Cells whose patient is -1, and those of patients with too few cells, only get a usage.
        """
        check_counts(data)
        rng = np.random.default_rng(self.seed)
        candidate_genes = data.dataset.gene_indices if candidate_genes is None else candidate_genes

        cells_by_patient = self._sample_cells(moments, patients, rng)
        check_patient_count(len(cells_by_patient), n_patients - len(cells_by_patient), self.config)
        map_patients = partial(self._map_patients, data, cells_by_patient)
        fits = self._fit_patients(data, candidate_genes, list(cells_by_patient), map_patients)
        check_patient_count(len(fits), n_patients - len(fits), self.config)
        self.is_fitted_ = np.isin(np.arange(n_patients), list(fits))
        self.patient_cells_ = {patient: cells_by_patient[patient] for patient in fits}
        self.patient_programs_ = [program for fit in fits.values() for program in fit.programs]
        self.program_patients_ = np.repeat(list(fits), [len(fit.programs) for fit in fits.values()])

        gene_levels = np.mean([fit.relative_levels for fit in fits.values()], axis=0)
        test = OverlapTest.from_levels(gene_levels, len(self.patient_programs_), self.config)
        markers = make_marker_matrix(
            [program.markers for program in self.patient_programs_], len(gene_levels)
        )
        groups, gene_lists = self._group_programs(markers, test)
        programs = self._measure_groups(groups, gene_lists, len(gene_levels), map_patients)
        programs = self._select_programs(programs)
        marker_lists = programs.select_markers(gene_levels)
        self._assign_patient_programs(programs, markers, marker_lists, test)
        self._drop_noise_programs()
        self._fit_model(data, list(fits.values()), programs, marker_lists, gene_levels, rng)
        self._fit_usage(data, patients)
        self.stages_ = data.stages + self._record_stages(len(groups), test)
        return self

    def _sample_cells(
        self, moments: CountMoments, patients: Array, rng: np.random.Generator
    ) -> dict[int, Array]:
        """Return the ascending rows that are fitted, for each patient that has enough cells with counts."""
        config = self.config
        cells_by_patient = {}
        for patient, cells in enumerate(
            split_rows_by_patient(np.where(moments.cell_totals > 0, patients, -1))
        ):
            if len(cells) >= config.min_patient_cells:
                max_cells = int(config.max_patient_entries / moments.n_detected_genes[cells].mean())
                cells_by_patient[patient] = np.sort(
                    rng.permutation(cells)[: min(max_cells, config.max_patient_cells)]
                )
        return cells_by_patient

    def _map_patients(
        self, data: PreprocessedData, cells_by_patient: dict[int, Array], tasks: dict[int, GroupTask]
    ) -> Iterator[tuple[int, Any]]:
        patient_indices = list(tasks)
        results = map_row_groups(
            data.view.source,
            partial(_read_float32_counts, CountReader.with_zero_fill(data)),
            [cells_by_patient[patient] for patient in patient_indices],
            list(tasks.values()),
            self.n_threads,
            self.client,
        )
        return ((patient_indices[index], result) for index, result in results)

    def _fit_patients(
        self,
        data: PreprocessedData,
        candidate_genes: Array,
        patients: Sequence[int],
        map_patients: _MapPatients,
    ) -> dict[int, PatientFit]:
        """Return the fits by ascending patient index, without those of patients that have too few distinct cells."""
        scale = Scale("counts" if data.preprocessor.scale_.name == "counts" else "linear", "given")
        fit_patient = PatientFitter(
            scale, candidate_genes, self.n_runs, self.n_top_genes, self.seed, self.program_config, self.config
        )
        fits = dict(map_patients(dict.fromkeys(patients, fit_patient)))
        return {patient: fits[patient] for patient in patients if fits[patient] is not None}

    def _group_programs(
        self, markers: sparse.csr_array, test: OverlapTest
    ) -> tuple[list[Array], list[Array]]:
        """Return the members and the top genes of each distinct group of `patient_programs_`."""
        groups = group_programs(markers, self.program_patients_, test, self.config)
        gene_lists = []
        for members in groups:
            raised_genes = [self.patient_programs_[member].raised_genes for member in members]
            gene_lists.append(select_group_genes(raised_genes, self.program_patients_[members], self.config))
        indices = find_distinct_groups(gene_lists, markers.shape[1], test, self.config)
        return [groups[index] for index in indices], [
            gene_lists[index][: self.config.n_markers] for index in indices
        ]

    def _measure_groups(
        self, groups: list[Array], gene_lists: list[Array], n_genes: int, map_patients: _MapPatients
    ) -> _Candidates:
        """Test the genes of each of `groups` in each patient."""
        has_program = np.zeros((len(groups), len(self.is_fitted_)), bool)
        for index, members in enumerate(groups):
            has_program[index, self.program_patients_[members]] = True
        n_passed = np.zeros(len(groups), int)
        scores = np.zeros((len(groups), n_genes))
        effects = np.zeros_like(scores)
        if not groups:
            return _Candidates(groups, gene_lists, has_program, n_passed, scores, effects)

        patients = list(self.patient_cells_)
        markers = make_marker_matrix(gene_lists, n_genes)
        test = PresenceTest(markers, len(patients), self.program_config.min_cells, self.config)
        tasks: dict[int, GroupTask] = {
            patient: partial(test, has_program[:, patient].copy()) for patient in patients
        }
        presence: Presence
        for patient, presence in map_patients(tasks):
            has_program[:, patient] = presence.is_present
            n_passed += presence.passes_test
            scores[presence.is_present] += presence.correlations
            effects[presence.is_present] += presence.effects
        patient_counts = has_program.sum(axis=1, keepdims=True)
        return _Candidates(
            groups, gene_lists, has_program, n_passed, scores / patient_counts, effects / patient_counts
        )

    def _select_programs(self, candidates: _Candidates) -> _Candidates:
        """Return the candidates that pass the test in enough patients, with the most patients first."""
        order = np.argsort(-candidates.has_program.sum(axis=1), kind="stable")
        return candidates.select_groups(order[candidates.n_passed[order] >= self.config.min_patients])

    def _assign_patient_programs(
        self, programs: _Candidates, markers: sparse.csr_array, marker_lists: list[Array], test: OverlapTest
    ) -> None:
        """Set the attributes that relate the meta-programs to the patients and their programs."""
        self.has_program_ = programs.has_program.T
        assignments = np.full(len(self.patient_programs_), -1)
        for index, members in enumerate(programs.members):
            assignments[members] = index
        top_genes = make_marker_matrix(
            [genes[: self.config.n_markers] for genes in marker_lists], markers.shape[1]
        )
        is_allowed = self.has_program_[self.program_patients_]
        self.assignments_ = assign_programs(markers, top_genes, assignments, is_allowed, test, self.config)
        stabilities = np.array([program.stability for program in self.patient_programs_])
        self.stability_ = np.array(
            [stabilities[self.assignments_ == index].mean() for index in range(len(marker_lists))]
        )
        self.is_stable_ = np.ones(len(marker_lists), bool)

    def _drop_noise_programs(self) -> None:
        """Drop the patients' programs that neither are above the noise nor belong to a meta-program."""
        is_above_noise = np.array([program.is_above_noise for program in self.patient_programs_], bool)
        is_kept = is_above_noise | (self.assignments_ >= 0)
        self.patient_programs_ = list(compress(self.patient_programs_, is_kept))
        self.program_patients_ = self.program_patients_[is_kept]
        self.assignments_ = self.assignments_[is_kept]

    def _fit_model(
        self,
        data: PreprocessedData,
        fits: list[PatientFit],
        programs: _Candidates,
        marker_lists: list[Array],
        gene_levels: Array,
        rng: np.random.Generator,
    ) -> None:
        configs = self.program_config, self.config
        genes = select_model_genes(fits, marker_lists, gene_levels, *configs)
        effects = (
            np.maximum(programs.effects, 0) * make_marker_matrix(marker_lists, len(gene_levels)).toarray()
        )
        cells = list(self.patient_cells_.values())
        self.model_, spectra = fit_meta_model(data, fits, cells, genes, effects, *configs, rng)
        self.gene_scores_ = programs.scores.T.astype(np.float32)
        self.gene_expression_ = spectra.T.astype(np.float32)

    def _fit_usage(self, data: PreprocessedData, patients: Array) -> None:
        preprocessor = self.model_.preprocessor
        read = ChunkReader(preprocessor.genes_, preprocessor.steps_, preprocessor.gene_weights_)
        view = data.view
        usage = compute_relative_usage(
            self.model_, view.source, read, view.sample_mask, patients, self.program_config, self.config
        )
        self.usage_, self.background_usage_ = split_background(self.model_, usage)
        self.n_active_cells_ = self.is_active.sum(axis=0)

    def _record_stages(self, n_groups: int, test: OverlapTest) -> tuple[StageRecord, ...]:
        config = self.config
        parameters_by_stage: dict[str, dict[str, Any]] = {
            "patient_fits": {
                "n_patients": int(self.is_fitted_.sum()),
                "n_left_out": int((~self.is_fitted_).sum()),
                "n_cells": sum(map(len, self.patient_cells_.values())),
                "min_cells": config.min_patient_cells,
                "n_top_genes": self.n_top_genes,
                "n_runs": self.n_runs,
                "seed": self.seed,
                "n_programs": len(self.patient_programs_),
                "n_markers": config.n_markers,
            },
            "recurrence": {
                "n_groups": n_groups,
                "max_error_rate": config.max_error_rate,
                "max_p_value": test.max_p_value,
                "min_patients": config.min_patients,
                "n_programs": len(self.stability_),
            },
        }
        return tuple(StageRecord(name, parameters) for name, parameters in parameters_by_stage.items())
