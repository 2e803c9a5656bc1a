"""`onconmf programs --meta`, and the other commands on its result."""

from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest

from support.cli import list_output_files, read_report, read_tsv_as_text, run_command
from support.meta_programs import (
    MARKER_SETS,
    PATIENTS,
    PRIVATE_SETS,
    SHARED_PATIENT_COUNTS,
    copy_meta_program_fit,
    simulate_tumours,
)

META_OPTIONS = "--meta --patient patient --jobs 1"
FORMULA_PREFIX = "=1+"
"""A spreadsheet would evaluate a name that starts with this."""
EMPTY_FIT_FILES = {"programs.tsv", "patient_programs.tsv", "tables.xlsx", "result.h5ad", "report.html"}
FIT_FILES = EMPTY_FIT_FILES | {
    "usage.tsv",
    "patients.tsv",
    "top_genes.tsv",
    "gene_scores.tsv",
    "model.h5ad",
    "programs.gmt",
    "cnmf.gene_spectra_score.txt",
    "starcat_spectra.txt",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read_usage(output_directory):
    return pd.read_csv(f"{output_directory}/usage.tsv", sep="\t").filter(like="usage_").to_numpy()


def compute_min_correlation(values, adata):
    """Return the lowest correlation of a column of `values` with the same planted activity of `adata`."""
    return pd.DataFrame(values).corrwith(pd.DataFrame(adata.obsm["true"])).min(skipna=False)


def write_patient_files(adata):
    """Write each patient's cells without annotations to a file of its own, and return the files' names as one text."""
    for patient in PATIENTS:
        cells = adata[adata.obs["patient"] == patient]
        anndata.AnnData(cells.X.copy(), cells.obs[[]], cells.var.copy()).write_h5ad(f"{patient}.h5ad")
    return " ".join(f"{patient}.h5ad" for patient in PATIENTS)


@pytest.fixture(scope="module")
def fit_run(tmp_path_factory):
    """The output directory and the printed text of a run on six tumours, and a seventh of 10 cells."""
    directory = tmp_path_factory.mktemp("meta_programs")
    adata = simulate_tumours(cell_counts=(150, 90, 200, 120, 100, 160, 10))
    adata.obs["patient"] = FORMULA_PREFIX + adata.obs["patient"]
    adata.write_h5ad(directory / "cells.h5ad")
    lines = ["\t".join([name, "", *genes]) for name, genes in (MARKER_SETS | PRIVATE_SETS).items()]
    (directory / "sets.gmt").write_text("\n".join(lines))
    output = run_command(
        f"programs {directory}/cells.h5ad {META_OPTIONS} --gene-sets {directory}/sets.gmt -o {directory}/out"
    )
    return directory / "out", output


@pytest.fixture
def fit_directory(fit_run):
    return fit_run[0]


def test_summary_and_files_have_planted_programs(fit_run):
    directory, output = fit_run
    assert "3 meta-programs were found in 6 patients." in output
    lines = [line for line in output.splitlines() if line.startswith("  Meta-program")]
    for line, patient_count, label in zip(lines, SHARED_PATIENT_COUNTS, MARKER_SETS, strict=True):
        assert f"{patient_count} of 6 patients" in line
        assert line.endswith(f"({label})")
    assert list_output_files(directory) == FIT_FILES | {"enrichment.tsv", "figures"}
    assert (directory / "figures/program_overlap.pdf").read_bytes().startswith(b"%PDF")
    assert "--meta" in read_report(directory).partition("<pre>")[2]


def test_tables_name_patients_of_each_program(fit_directory):
    patients = read_tsv_as_text(fit_directory / "patients.tsv")
    has_program = patients.pivot(index="patient", columns="program", values="has_program")
    assert np.array_equal(has_program[:6], (np.arange(6)[:, None] < SHARED_PATIENT_COUNTS).astype(str))
    assert list(has_program.loc[f"{FORMULA_PREFIX}Smith_g"]) == [""] * 3

    programs = read_tsv_as_text(fit_directory / "patient_programs.tsv")
    private_programs = programs[programs["label"].isin(PRIVATE_SETS)]
    assert list(private_programs["patient"]) == [FORMULA_PREFIX + patient for patient in PATIENTS]
    assert set(private_programs["meta_program"]) == {""}


def test_usage_sums_to_one_with_background(fit_directory):
    background = pd.read_csv(fit_directory / "usage.tsv", sep="\t")["background"]
    assert background.mean() > 0.5
    assert np.allclose(read_usage(fit_directory).sum(axis=1) + background, 1, atol=1e-5)


def test_workbook_keeps_patient_names_as_text(fit_directory):
    cell = openpyxl.load_workbook(fit_directory / "tables.xlsx", read_only=True)["patient_programs"]["A2"]
    assert (cell.value, cell.data_type) == (FORMULA_PREFIX + PATIENTS[0], "s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--meta needs --patient"),
        ("--patient none", "--meta needs --patient"),
        ("--patient p -k 5", "-k does not apply to --meta"),
        ("--patient p --batch b", "--batch does not apply to --meta"),
        ("--patient p --covariate c", "--covariate does not apply to --meta"),
        ("--patient p --observations samples", "For bulk samples, leave out --meta"),
    ],
)
def test_conflicting_options_fail_before_reading(options, message):
    assert message in run_command(f"programs missing.h5ad --meta {options} -o out", 1)
    assert not Path("out").exists()


@pytest.mark.usefixtures("stub_figures", "stub_workbook")
def test_large_file_stays_on_disk(monkeypatch):
    monkeypatch.setattr("onconmf.cli._backed_h5ad._MAX_BYTES_TO_LOAD", 0)
    simulate_tumours().write_h5ad("cells.h5ad")
    output = run_command(f"programs cells.h5ad {META_OPTIONS} --batch none --observations cells -o out")
    assert "its values stay on disk" in output
    assert anndata.read_h5ad("out/result.h5ad").X is None
    assert np.allclose(read_usage("out"), copy_meta_program_fit().obsm["X_programs"], atol=1e-3)


@pytest.mark.usefixtures("stub_figures", "stub_workbook")
def test_single_meta_program_of_patient_files_is_written_and_tested():
    adata = simulate_tumours(0, (5,))
    files = write_patient_files(adata)
    (adata.obs["patient"] < PATIENTS[3]).rename("treated").to_csv("clinic.csv", index_label="cell")
    output = run_command(
        f"programs {files} --meta --patient file --samples clinic.csv --test treated -j 1 -o out"
    )
    assert "1 meta-program was found in 6 patients." in output
    assert list_output_files("out") == FIT_FILES | {"associations.tsv"}
    assert compute_min_correlation(read_usage("out"), adata) > 0.9
    assert list(read_tsv_as_text("out/associations.tsv")["n"]) == ["6"]


@pytest.mark.usefixtures("stub_figures")
def test_no_meta_program_is_a_success_that_cannot_be_applied():
    simulate_tumours(0, ()).write_h5ad("cells.h5ad")
    output = run_command(f"programs cells.h5ad {META_OPTIONS} --test patient -o out")
    assert "No meta-program was found in 6 patients." in output
    assert "the clinical tests were not done" in output
    assert list_output_files("out") == EMPTY_FIT_FILES
    assert read_tsv_as_text("out/programs.tsv").empty
    assert set(read_tsv_as_text("out/patient_programs.tsv")["patient"]) == set(PATIENTS)
    for command in ("project cells.h5ad --reference out", "score cells.h5ad out"):
        assert "has no meta-programs" in run_command(f"{command} -o new", 1)


@pytest.mark.usefixtures("stub_figures", "stub_workbook")
def test_projection_has_a_baseline_for_each_patient(fit_directory):
    query = simulate_tumours(1)
    patient_files = write_patient_files(query)
    query[:300].copy().write_h5ad("first.h5ad")
    query[300:].copy().write_h5ad("second.h5ad")
    query.obs = query.obs.rename(columns={"patient": "donor"})
    query.write_h5ad("donors.h5ad")
    options = f"--reference {fit_directory}/model.h5ad --jobs 1 --overwrite -o out"

    run_command(f"project donors.h5ad --patient donor {options}")
    expected_usage = read_usage("out")
    assert compute_min_correlation(expected_usage, query) > 0.9
    for files in (patient_files, "first.h5ad second.h5ad"):
        run_command(f"project {files} {options}")
        assert np.allclose(read_usage("out"), expected_usage, atol=1e-5)
    assert "all cells were taken as one patient's" in run_command(f"project donors.h5ad {options}")


@pytest.mark.usefixtures("stub_figures", "stub_workbook")
def test_scores_follow_planted_activities(fit_directory):
    query = simulate_tumours(1, (6, 6, 6))
    query.write_h5ad("query.h5ad")
    run_command(f"score query.h5ad {fit_directory} --genes 30 --jobs 1 -o out")
    scores = pd.read_csv("out/scores.tsv", sep="\t", index_col="cell").to_numpy()
    assert compute_min_correlation(scores, query) > 0.85
