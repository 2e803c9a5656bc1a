"""The names of the files that a command can write into its output directory."""

WORKBOOK_FILE = "tables.xlsx"
RESULT_FILE = "result.h5ad"
MUDATA_RESULT_FILE = "result.h5mu"
MODEL_FILE = "model.h5ad"
REPORT_FILE = "report.html"
GENE_SET_FILE = "programs.gmt"
SPECTRA_FILES = {"score": "cnmf.gene_spectra_score.txt", "starcat": "starcat_spectra.txt"}
"""By the `kind` of `write_spectra`."""
CLASS_TABLE = "clusters"
FIGURE_DIRECTORY = "figures"
"""The names of the files in this subdirectory vary, so only the manifest tells which of them onconmf wrote."""

_TABLE_NAMES = (
    CLASS_TABLE,
    "metagenes",
    "markers",
    "enrichment",
    "ranks",
    "associations",
    "survival_by_class",
    "hazard_ratios",
    "validation",
    "marker_agreement",
    "data_types",
    "programs",
    "usage",
    "top_genes",
    "gene_scores",
    "patients",
    "patient_programs",
    "scores",
    "compartments",
)
OUTPUT_FILES = (
    *(f"{name}.tsv" for name in _TABLE_NAMES),
    GENE_SET_FILE,
    *SPECTRA_FILES.values(),
    WORKBOOK_FILE,
    RESULT_FILE,
    MUDATA_RESULT_FILE,
    MODEL_FILE,
    REPORT_FILE,
)
"""All top-level output files, in the order of the manifest. A staged file that is not listed here is discarded."""
