"""The tuned numbers of `MetaProgramNMF`, and the limits of its input."""

from dataclasses import dataclass

from ..config import CoexpressionConfig, ProgramConfig

MAX_PATIENTS = 1_000
"""All pairs of the patients' programs are compared, which takes a few GB at this number."""

PATIENT_CONFIG = ProgramConfig(
    coexpression=CoexpressionConfig(keeps_dispersed_genes=False), n_svd_iterations=6
)
"""Of each patient's fit. In reads and TPM, dispersed genes give components of a few cells, which displace others.
The SVD needs fewer iterations, since the extra components make up for a signal rank that is slightly too low."""


@dataclass(frozen=True)
class MetaProgramConfig:
    """Thresholds of a fit, in the order of the stages. They are stored with the result."""

    min_patient_cells: int = 30
    """A patient with fewer cells is left out. A program of a tenth of them would have under three cells."""
    max_patient_cells: int = 10_000
    max_patient_entries: int = 8_000_000
    """These two bound the time and memory of one patient's fit, which is of a random subsample of a larger tumour."""
    n_runs: int = 8
    run_tolerance: float = 1e-3
    """For each patient. A few rough runs suffice, since their programs only propose genes for the later tests."""
    n_extra_programs: int = 4
    """A patient is fitted at its signal rank plus this. A diffuse program that is at the edge of the noise in each
    patient can still recur beyond chance."""
    max_noise_fraction: float = 0.5
    """A program that does not recur is reported only if a smaller fraction of it lies below the noise edge."""

    n_markers: int = 50
    """Programs are compared by at most this many top genes, as in Gavish et al. (2023)."""
    min_markers: int = 3
    """A component with fewer genes above its noise is the remainder of the cells, and not a program."""
    top_stratum_size: int = 100
    """Chance overlaps are computed within strata of expression. The first has this many genes, and each further one
    twice as many as the last, since highly expressed genes become markers most easily."""
    max_error_rate: float = 0.05
    """The family-wise error rate of each test, with the Bonferroni correction."""
    min_shared_fraction: float = 0.5
    """Two programs are the same if they have more in common than not. The same majority of a meta-program's genes
    must follow it in a patient."""
    raised_zscore: float = 2.326
    max_raised_genes: int = 300
    """A marker is raised at the 1% level. A group of programs is represented by the genes that are raised in most of
    its patients, and in at least two. The second number bounds the memory."""
    max_repeated_fraction: float = 0.75
    """A group is a mixture if this fraction of its genes belongs to several larger groups."""

    n_control_strata: int = 25
    """A program's activity is relative to genes of similar expression, in this many strata (Tirosh et al. 2016)."""
    min_ridge: float = 0.05
    """Programs are adjusted for each other with this ridge on their correlations, plus their number per cell."""
    gene_zscore: float = 1.282
    """A gene follows a program in a patient if its correlation exceeds that of 90% of similarly expressed genes."""
    min_patients: int = 3
    """A meta-program has at least this many patients, as each number in a model file does."""

    n_background_genes: int = 1_000
    """The most expressed genes are modelled beside the markers, to which they give a reference level."""
    n_model_markers: int = 100
    """Of each program. Further ones add little precision to the usage."""
    n_calibration_cells: int = 10_000
    """The unit of the usage is estimated in about this many cells, with equally many of each patient."""
    saturation_quantile: float = 0.98
    """The unit of the usage is such that its sum is below 1 in this fraction of the cells. In the other cells, the
    programs compete."""
    min_background_fraction: float = 0.05
    """The background has at least this fraction of each gene's mean."""
