"""The declarations and help texts of the commands' options.

Each class is a group for `add_option_groups`. Its attributes are named after the library's parameters, so that the
library's messages can be shown with flags. An omitted option leaves its parameter at the library's default.
"""

from pathlib import Path
from typing import Annotated, Any

import typer


def _make_option(metavar: str, help_text: str, *flags: str) -> Any:
    """Return an option that takes a value. Without `flags`, Typer derives the flag from the parameter's name."""
    return typer.Option(*flags, metavar=metavar, help=help_text)


FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="Expression values: CSV, TSV, xlsx, GCT, GEO series matrix, h5ad, zarr, 10x, rds or a directory. "
        "Several are the batches of one cohort.",
    ),
]
OutputOption = Annotated[Path, _make_option("DIR", "The directory for the results.", "--output", "-o")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in DIR.")]
ProgramsArgument = Annotated[
    str,
    typer.Argument(
        metavar="PROGRAMS",
        help="The directory of `onconmf programs`, a model or result file, a GMT file, the spectra of cNMF or starCAT, "
        "or the word hallmark.",
    ),
]
ReferenceOption = Annotated[
    Path,
    _make_option(
        "PATH", "An earlier run's directory, or its model.h5ad or result.h5ad.", "--reference", "-r"
    ),
]

# The options that occur in several groups.
BatchOption = Annotated[
    list[str] | None,
    _make_option("COLUMN", "The sample annotation that names the batches, or none. Repeatable."),
]
CovariatesOption = Annotated[
    list[str] | None,
    _make_option(
        "COLUMN", "An annotation whose effect is removed, such as purity. Repeatable.", "--covariate"
    ),
]
JobsOption = Annotated[int | None, _make_option("N", "Threads. By default, all cores.", "--jobs", "-j")]
KeepSexGenesOption = Annotated[
    bool | None, typer.Option("--keep-sex-genes", help="Let XIST and the genes of Y shape the result.")
]
LayerOption = Annotated[str | None, _make_option("NAME", "The layer of an h5ad file to use in place of X.")]
MaskVarOption = Annotated[
    str | None, _make_option("COLUMN", "The gene annotation that marks the genes to use, or none.")
]
PatientOption = Annotated[
    str | None,
    _make_option(
        "COLUMN",
        "For programs: the annotation that names each row's patient, or none if each row is one.",
    ),
]
ProgramsKeyOption = Annotated[
    str | None, _make_option("NAME", "The key_added of programs that were saved from Python.")
]
ScaleOption = Annotated[
    str | None,
    _make_option(
        "NAME",
        "What the values are: auto, counts, linear, log2, ln, log10, ct, centred, z-score or proportion.",
    ),
]
SeedOption = Annotated[
    int | None, _make_option("N", "The seed. A seed gives one result, for any --jobs.", "--seed")
]


class ClusteringOptions:
    """Arguments of `tl.nmf_cluster`."""

    n_components: Annotated[
        int | None, _make_option("K", "The number of classes. By default it is chosen.", "-k")
    ]
    ranks: Annotated[str | None, _make_option("LIST", "The values to choose k from, such as 2-6 or 2,4,8.")]
    programs: Annotated[
        list[str] | None,
        _make_option(
            "LIST",
            "Make the classes from these gene programs alone: tumour, or numbers or labels such as 3,7. "
            "By default, all genes count.",
        ),
    ]
    programs_from: Annotated[
        Path | None,
        _make_option(
            "PATH", "The directory of `onconmf programs` that has those programs, or its model.h5ad."
        ),
    ]
    programs_key: ProgramsKeyOption
    n_runs: Annotated[int | None, _make_option("N", "Runs at each k.", "--runs")]
    rng: SeedOption
    n_jobs: JobsOption
    method: Annotated[
        str | None, _make_option("NAME", "ensemble, or a paper's: brunet2004, gao2005 or yang2016.")
    ]
    patient: Annotated[
        str | None,
        _make_option("COLUMN", "The sample annotation that tells which samples are of one patient."),
    ]
    batch: BatchOption
    covariates: CovariatesOption
    keep_sex_genes: KeepSexGenesOption
    solver: Annotated[
        str | None,
        _make_option("NAME", "auto, kl, hals, semi, brunet, lee, snmf, nsnmf, offset, snmf/r or snmf/l."),
    ]
    solver_options: Annotated[
        list[str] | None,
        _make_option("NAME=X", "A setting of the solver, such as l1=0.1. Repeatable.", "--solver-option"),
    ]
    scale: ScaleOption
    negatives: Annotated[
        str | None, _make_option("HOW", "For negative values: auto, split, unlog, shift, clip or error.")
    ]
    norm: Annotated[str | None, _make_option("NAME", "max, l1, l2, l3, sd, q95, q75, q50 or none.")]
    gene_filter: Annotated[str | None, _make_option("NAME", "embedded, variance or none.")]
    filter_fraction: Annotated[float | None, _make_option("X", "The share of genes that the filter drops.")]
    balance: Annotated[
        bool | None,
        typer.Option("--balance/--no-balance", help="Even out depth, and mute outlying samples."),
    ]
    max_iter: Annotated[int | None, _make_option("N", "The most iterations of one fit.")]
    stop: Annotated[str | None, _make_option("RULE", "settled, loss, connectivity or none.")]
    tol: Annotated[float | None, _make_option("X", "The relative change of the loss that ends a fit.")]
    dtype: Annotated[str | None, _make_option("TYPE", "float32 or float64.")]
    layer: LayerOption
    mask_var: MaskVarOption


class ProgramOptions:
    """Arguments of `tl.nmf_programs`, and the switch to `tl.nmf_meta_programs`."""

    meta: Annotated[
        bool | None,
        typer.Option(
            "--meta",
            help="Fit each patient's cells alone, and keep the programs that recur. Needs --patient.",
        ),
    ]
    n_programs: Annotated[
        int | None, _make_option("K", "The number of programs. By default it is recommended.", "-k")
    ]
    observations: Annotated[
        str | None,
        _make_option("WHAT", "What FILE holds: cells, or bulk samples. By default, auto detects it."),
    ]
    n_runs: Annotated[
        int | None,
        _make_option(
            "N",
            "Runs of NMF: by default 100 for cells, 40 for samples, and 8 for each patient with --meta.",
            "--runs",
        ),
    ]
    n_top_genes: Annotated[
        int | None,
        _make_option("N", "Variable genes to fit, by default 2000. All get a score.", "--top-genes"),
    ]
    min_genes: Annotated[
        int | None,
        _make_option("N", "Leave out barcodes with fewer detected genes. By default, only empty droplets."),
    ]
    rng: SeedOption
    n_jobs: JobsOption
    patient: Annotated[
        str | None,
        _make_option(
            "COLUMN",
            "The annotation of the patients, or none. For cells without --meta, by default the batch.",
        ),
    ]
    batch: BatchOption
    covariates: CovariatesOption
    scale: ScaleOption
    layer: LayerOption
    mask_var: MaskVarOption
    keep_sex_genes: KeepSexGenesOption


class TransformAndFilterOptions:
    """Switches and arguments for the functions of `pp`."""

    log_transform: Annotated[bool | None, typer.Option("--log", help="Replace each value x by log2(x + 1).")]
    n_top_genes: Annotated[
        int | None, _make_option("N", "Use only the N most variable genes.", "--top-genes")
    ]
    by: Annotated[str | None, _make_option("MEASURE", "For --top-genes: variance or mad.", "--top-genes-by")]
    clip_and_filter: Annotated[
        bool | None,
        typer.Option("--clip-and-filter", help="The usual preparation of raw Affymetrix intensities."),
    ]


class ProjectionOptions:
    """Arguments of `tl.nmf_project`."""

    batch: BatchOption
    align: Annotated[
        bool | None,
        typer.Option(
            "--align/--no-align",
            help="Align FILE to the reference as a cohort. By default, where it needs it.",
        ),
    ]
    min_overlap: Annotated[
        float | None, _make_option("X", "The least share of the reference's genes that FILE must have.")
    ]
    key: Annotated[
        str | None, _make_option("NAME", "The key_added of a reference that was saved from Python.")
    ]
    patient: PatientOption
    layer: LayerOption
    scale: ScaleOption
    n_jobs: JobsOption


class ScoreOptions:
    """Arguments of `tl.nmf_score`, and the patients of its tests."""

    n_genes: Annotated[
        int | None,
        _make_option("N", "Top genes of each program of a fit or of spectra. By default, 50.", "--genes"),
    ]
    min_genes: Annotated[
        int | None, _make_option("N", "A program with fewer measured genes gets no score. By default, 5.")
    ]
    programs_key: ProgramsKeyOption
    batch: BatchOption
    patient: PatientOption
    scale: ScaleOption
    layer: LayerOption
    n_jobs: JobsOption


class ClinicalOptions:
    """The sample sheets, and arguments of `tl.nmf_associate` and `tl.nmf_survival`."""

    samples: Annotated[
        list[Path] | None, _make_option("FILE", "A sample sheet, joined by name, or a CLS file. Repeatable.")
    ]
    columns: Annotated[
        list[str] | None,
        _make_option(
            "COLUMN",
            "A sample annotation to test against the result. Repeatable. By default, all.",
            "--test",
        ),
    ]
    time: Annotated[
        str | None, _make_option("COLUMN", "The time to the event or the last contact.", "--survival-time")
    ]
    event: Annotated[str | None, _make_option("COLUMN", "Whether the event happened.", "--survival-event")]
    event_value: Annotated[
        list[str] | None,
        _make_option("VALUE", "The value that means the event, if that is unclear. Repeatable."),
    ]
    drop_incomplete: Annotated[
        bool | None,
        typer.Option(
            "--drop-incomplete",
            help="Leave out samples without a follow-up time, even if that biases survival.",
        ),
    ]
    survival_covariates: Annotated[
        list[str] | None,
        _make_option(
            "COLUMN", "An annotation to adjust the hazard ratios for. Repeatable.", "--survival-covariate"
        ),
    ]


class AnalysisOptions(ClinicalOptions):
    """Those options, and the argument of `tl.nmf_enrich`."""

    gene_sets: Annotated[
        str | None, _make_option("FILE", "A GMT file of gene sets. By default, the human hallmarks.")
    ]


class ProgramAnalysisOptions(ClinicalOptions):
    """Those options, and the gene sets of both `tl.nmf_programs` and `tl.nmf_enrich`."""

    gene_sets: Annotated[
        str | None,
        _make_option(
            "FILE",
            "A GMT file of gene sets, which label the programs and are tested in them. By default, bundled markers "
            "label them, and the human hallmarks are tested.",
        ),
    ]


class ReadOptions:
    """Arguments of `read`."""

    sample_column: Annotated[
        str | None, _make_option("COLUMN", "The column of --samples that holds the names.")
    ]
    samples_sheet: Annotated[str | None, _make_option("NAME", "The worksheet of --samples.")]
    genes_in: Annotated[str | None, _make_option("WHERE", "Where the table has its genes: rows or columns.")]
    sheet: Annotated[str | None, _make_option("NAME", "The worksheet of FILE.")]
    header: Annotated[int | None, _make_option("LINE", "The line that names the columns, counted from 1.")]
    id_column: Annotated[str | None, _make_option("COLUMN", "The column that names the rows.")]
    annotations: Annotated[
        list[str] | None,
        _make_option("NAME", "A column or row that is an annotation. Repeatable.", "--annotation"),
    ]
    not_annotations: Annotated[
        list[str] | None,
        _make_option("NAME", "One that holds expression values. Repeatable.", "--not-annotation"),
    ]
    measure: Annotated[
        str | None,
        _make_option(
            "NAME", "The one to read, where each sample has several measures. By default, the counts."
        ),
    ]
    missing: Annotated[
        list[str] | None, _make_option("TEXT", "A further spelling of a missing value. Repeatable.")
    ]
    sep: Annotated[str | None, _make_option("MARK", "The separator of cells: one character, or tab.")]
    decimal: Annotated[str | None, _make_option("MARK", "The decimal mark.")]
    thousands: Annotated[str | None, _make_option("MARK", "The mark that groups thousands.")]
    encoding: Annotated[str | None, _make_option("NAME", "The encoding of text files, if it is not UTF-8.")]
    name: Annotated[
        str | None,
        _make_option(
            "NAME", "The object of an .rda file, or a pattern for the files of a directory.", "--object"
        ),
    ]
    backed: Annotated[
        bool | None, typer.Option("--backed", help="Leave the matrix of an h5ad, h5mu or zarr file on disk.")
    ]
