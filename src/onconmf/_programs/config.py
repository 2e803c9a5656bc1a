"""The tuned numbers of `ConsensusNMF`, and the limits of its arguments."""

from dataclasses import dataclass

MAX_PROGRAMS = 200
MAX_RUNS = 1_000
MAX_TOP_GENES = 20_000


@dataclass(frozen=True)
class DropletConfig:
    """Thresholds for the detection of empty droplets. A barcode's depth is its number of detected genes."""

    max_antimode_height: float = 0.5
    """Two populations are separate if the histogram of depths falls to this fraction of the lower mode between them."""
    min_zscore: float = 4.0
    """The significance that such a fall, and the variance of the cells, must have. Many bins are tested."""
    min_depth_ratio: float = 4.0
    """Cells are at least this many times as deep as empty droplets. Cell Ranger's ratio of molecules is 10."""
    near_empty_genes: int = 10
    """No cell type is this shallow in a transcriptome. A population below it shows that the matrix is unfiltered."""
    small_cell_genes: int = 50
    """A population of this depth is kept without a test, unless it is the majority or the matrix is unfiltered."""
    typical_min_genes: int = 200
    """The usual filter of Seurat and scanpy. A deeper majority is never ambiguous in a filtered matrix."""
    min_majority_ratio: float = 3.0
    droplet_ratio: float = 10.0
    """Barcodes for each deeper one. A population is the majority at the first ratio. The second is usual for empty
    droplets, whose ambient RNA can vary between libraries as cells do."""
    max_ambient_deviation: float = 0.25
    """The mean squared distance of empty droplets from the mean cell, relative to that of cells. It is 0 for ambient
    RNA from all cells alike, and about 1 for small cells."""
    min_reference_cells: int = 30
    """Fewer deep barcodes are outliers, and give no estimate of the variance of cells."""
    min_tested_entries: int = 10_000
    """The deviation of barcodes with fewer non-zero values is too noisy to show small cells among empty droplets."""
    max_tested_barcodes: int = 1_000
    n_tested_genes: int = 2_000
    n_components: int = 10
    """These three bound the time of a test."""


@dataclass(frozen=True)
class CoexpressionConfig:
    """Thresholds for the ranking of genes by their correlations."""

    max_molecule_dispersion: float = 1.5
    """Counts whose median variance-to-mean ratio is lower are molecules. It is 1 for Poisson noise."""
    min_singleton_fraction: float = 0.3
    """Normalised values are molecules if this many of the non-zero ones equal the lowest of their cell."""
    min_noise_spread: float = 0.15
    """Other genes are ranked by co-expression too if their log dispersions have this standard deviation at equal
    means. It is 0.07 in simulated molecules, and 0.23 in TPM of genes whose log lengths have a deviation of 0.4."""
    min_detected_cells: int = 30
    """The dispersion of a gene in fewer cells is mostly sampling error."""
    min_genes: int = 100
    """The spread of fewer genes is not estimated."""
    min_zscore: float = 3.0
    """The soft threshold of the correlations. Independent genes exceed it in one pair of 700, which is too rare for
    the selection to raise a noise component above the Marchenko–Pastur edge."""
    max_cells: int = 2_000
    max_genes: int = 4_000
    """These two bound the time and memory of the correlation matrix. Its genes are the most often detected."""
    keeps_dispersed_genes: bool = True
    """Whether a high dispersion selects a gene too. That finds the markers of rare cells, which are seldom detected."""


@dataclass(frozen=True)
class ZeroFillConfig:
    """Thresholds for the detection of genes that a study lacks. A detection is a non-zero value in one cell."""

    min_genes: int = 10
    """A study lacks at least this many genes. Fewer can be a deletion, or the genes of the Y chromosome."""
    min_expected_in_group: float = 20.0
    """Genes with this many expected detections decide whether a group has placeholders. None is zero by chance."""
    max_depletion_ratio: float = 0.2
    """A gene is nearly zero in a group below this fraction of its expected detections."""
    min_zero_excess: float = 2.0
    """A group has placeholders if it has this many zero genes for each nearly zero one. Tumours have up to 0.8."""
    max_zero_p_value: float = 0.05
    """In a group with placeholders, a zero that is less probable than this is one of them."""
    clusters_per_component: int = 2
    """The k-means clusters for each signal component. With 1, an activity can make two cell types share a cluster."""
    min_shared_fraction: float = 0.25
    """The fit is refused if the remaining genes hold less of the non-zero values, since programs would be lost."""

    min_expected_in_block: float = 5.0
    """The expected detections of each cell and gene of a block. The Poisson probability of a zero is then under 1%."""
    max_intermediate_fraction: float = 0.1
    """The limit on the cells outside a block that are nearly zero in its genes. A study has a sharp boundary."""
    max_cluster_dependence: float = 0.5
    """If clusters of the other genes explain this much of the detection of a block's genes, these are markers."""
    min_markers: int = 2
    max_marker_p_value: float = 1e-8
    """A block's genes follow other programs if this many differ between the clusters. The p-value is strict, since
    counts have heavier tails than the F test assumes."""
    max_pair_fraction: float = 0.9
    """Two disjoint blocks with a smaller fraction of the cells leave room for a third study."""
    max_cells: int = 1_000
    n_components: int = 20
    n_seed_genes: int = 200
    max_blocks: int = 30
    """These four bound the time of the search for blocks."""


@dataclass(frozen=True)
class ProgramConfig:
    """Thresholds of a fit, in the order of the stages. They are stored with the result."""

    droplets: DropletConfig = DropletConfig()
    coexpression: CoexpressionConfig = CoexpressionConfig()
    zero_fill: ZeroFillConfig = ZeroFillConfig()

    min_cells: int = 3
    """The minimum number of cells that detect a fitted gene, or use a stable program. It is Seurat's usual filter."""
    rare_gene_prior_cells: float = 30.0
    """The sampling variance of the log dispersion of a gene detected in n cells is taken as 1 + this / n. Without
    this, rare genes displace markers, and 14 programs are found in sorted blood cells instead of 16."""

    max_training_cells: int = 50_000
    max_training_entries: int = 20_000_000
    """These two bound the memory of the training set, which is a random subsample of a larger input."""
    min_duplicate_genes: int = 20
    """Identical cells with fewer detected genes can be identical by coincidence, and are not deduplicated."""

    n_sinkhorn_iterations: int = 6
    """Enough for the noise spectrum to stay within the margins below."""
    max_weight_growth: float = 1.5
    weight_growth_quantile: float = 0.25
    """The Sinkhorn iteration raises no gene's weight by more than `max_weight_growth` times this quantile of all
    genes' increases. The weight of a gene that few cells detect would diverge, and give a false component."""
    n_svd_iterations: int = 11
    """Power iterations. More than the default of the SVD, as components near the noise converge slowly."""
    n_initial_components: int = 32
    """The size of the first SVD, which is doubled as needed. It affects only the speed."""
    noise_margin: float = 0.04
    small_matrix_margin: float = 6.0
    """The noise threshold exceeds the Marchenko–Pastur edge by the fraction `noise_margin + small_matrix_margin /
    min(shape)`, since that law is asymptotic. They give no programs in negative binomial noise."""

    gene_reduction_factor: int = 4
    """The signal rank is estimated again with this many times fewer genes, for programs that have only a few."""
    min_signal_gain: float = 1.4
    """At equal rank, fewer genes are preferred if they raise the weakest component's signal-to-noise ratio by this
    factor. With four markers for each type, that raises the usage's correlation with the truth from 0.97 to 0.99."""
    max_empty_cell_fraction: float = 1e-3
    """Fewer genes are rejected if this fraction of the cells has no count in them."""
    max_gene_dominance: float = 0.15
    """They are also rejected if one gene has this fraction of the weighted mean cell's squared norm. It then determines
    the cells' levels, and its noise becomes a component of the other genes. Planted programs reach 0.13."""

    depth_exponent: float = -0.25
    """A cell's weight is its total count to this power. -0.5 would equalise the Poisson noise of all cells, but small
    programs of sorted blood cells are in deep cells."""
    leverage_exponent: float = 0.25
    """The weight is multiplied by the cell's leverage to this power, so that a population of m cells contributes to the
    loss as the square root of m. A rare program then takes precedence over a weak one."""
    max_leverage: float = 0.2
    """A cell above this leverage is an outlier, and loses the extra weight of its depth. The leverage is 1 / m for m
    cells that have a component to themselves."""

    n_extra_components: int = 10
    """An SVD has this many components more than are needed, the oversampling of Halko et al. (2011)."""
    n_runs_per_subsample: int = 4
    """Runs that share a subsample of cells are fitted as one batch, which is faster."""
    min_subsample_size: int = 2_000
    subsample_size_per_program: int = 100
    """The expected number of cells in a run is the larger of the first, and the second times the number of programs."""
    max_sampling_probability: float = 0.8
    """As in consensus clustering (Monti et al. 2003). Runs must differ in their cells for stability to be a test."""

    min_cosine: float = 0.8
    """A run's component recurs if its cosine with the consensus is at least this, after the mean cell is removed."""
    min_stability: float = 0.5
    """A stable program recurs in the majority of runs."""
    n_screening_runs: int = 24
    """The first runs. The medoid run is one of them, and a rank that is unstable in them is not fitted further."""
    max_recommended_programs: int = 60
    """Bounds the time of a fit without `n_programs`."""

    background_quantile: float = 0.05
    background_window: float = 2.0
    """A program's background usage is found by a median shift that starts at this quantile, and includes the cells up
    to `background_window` standard errors above the current estimate."""
    max_background: float = 0.8
    """The maximum sum of the programs' background usage. At 1, all spectra would be equal."""
    score_prior_cells: float = 5.0
    """The score of a gene detected in n cells is shrunk by n / (n + this). That raises the scores' correlation with
    planted spectra by 0.01."""
    min_relative_prevalence: float = 0.05
    """A program is active in a patient whose fraction of active cells exceeds this fraction of the highest patient's.
    It is about the rate of doublets."""

    max_mixture_components: int = 30
    max_mixture_cells: int = 15_000
    """These two bound the time of the batch refinement."""
    n_em_iterations: int = 10
    n_proportional_fitting_iterations: int = 10
    """Iterations of the mixture's EM, and of iterative proportional fitting in each M-step."""
    mixture_prior_cells: float = 0.1
    """Added to each batch's number of cells in each mixture component, so that no assignment is impossible."""


@dataclass(frozen=True)
class ProgramProjectionConfig:
    """Thresholds on the fraction of the usage's precision that remains with a query's genes, and on the query's fit."""

    min_median_precision: float = 0.1
    """A query is rejected if the median program's standard error grows about threefold."""
    warning_precision: float = 0.25
    """A warning names each program whose standard error at least doubles."""
    max_excess_unexplained: float = 0.38
    """The programs fit a query badly if its unexplained fraction, less the reference's in quadrature, exceeds this.
    It is up to 0.34 for other patients or platforms, and from 0.42 for bulk tumours under programs of cells."""
    single_row_unexplained: float = 0.3
    """What one cell or tumour of the reference itself leaves. In the mean of n rows, it falls with √n."""
    max_fit_rows: int = 300
    """The evenly spaced rows whose mean profile is compared with the programs."""
