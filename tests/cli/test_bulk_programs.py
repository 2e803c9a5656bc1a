"""From a bulk table to programs, their scores in another cohort, and classes from chosen programs."""

import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import onconmf as on

from support.cli import list_output_files, read_report, run_command
from support.tumours import find_program, make_planted_tumours, make_tumours_with_outcome

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("stub_figures")]

FAST_OPTIONS = "--runs 6 --jobs 1"
COMMON_FILES = {"programs.tsv", "tables.xlsx", "result.h5ad", "report.html"}
OUTCOME_FILES = {"hazard_ratios.tsv", "associations.tsv"}
GMT_TEXT = "=1+1\t\t{basal}\nsample\t\t{classical}\nabsent\t\tx\ty\tz\n".format(
    **{prefix: "\t".join(f"{prefix}{index}" for index in range(20)) for prefix in ("basal", "classical")}
)


def write_cohort(adata, directory):
    """Write `adata` as a table and a sample sheet, and return the arguments that read them."""
    adata.to_df().T.astype(int).to_csv(directory / "counts.tsv", sep="\t")
    adata.obs.rename_axis("sample").to_csv(directory / "clinic.csv")
    return shlex.join([str(directory / "counts.tsv"), "--samples", str(directory / "clinic.csv")])


def read_tsv(path, index_column=None):
    return pd.read_csv(path, sep="\t", dtype={"program": str}, index_col=index_column)


@pytest.fixture(scope="module")
def discovery_arguments(tmp_path_factory):
    return write_cohort(make_tumours_with_outcome(), tmp_path_factory.mktemp("discovery"))


@pytest.fixture(scope="module")
def validation_arguments(tmp_path_factory):
    return write_cohort(make_tumours_with_outcome(seed=1)[:, ::-1], tmp_path_factory.mktemp("validation"))


@pytest.fixture(scope="module")
def program_run(discovery_arguments, tmp_path_factory):
    """The output directory and the terminal output of `onconmf programs`. Tests must not modify the directory."""
    directory = tmp_path_factory.mktemp("programs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("onconmf.report._figures.draw_all_figures", lambda *_: {})
        arguments = f"{discovery_arguments} -k 3 {FAST_OPTIONS} --survival-covariate age -o {directory}"
        return directory, run_command(f"programs {arguments}")


@pytest.fixture(scope="module")
def library_fit():
    adata = make_tumours_with_outcome()
    on.tl.nmf_programs(adata, 3, n_runs=6, n_jobs=1)
    return adata


@pytest.fixture(scope="module")
def basal_program(library_fit):
    return find_program(on.get.programs(library_fit), "basal")


def test_programs_writes_the_tables_of_the_library(program_run, library_fit):
    directory, _ = program_run
    adata = library_fit.copy()
    on.tl.nmf_score(adata, adata)
    on.tl.nmf_survival(adata, "OS_MONTHS", "OS_STATUS", covariates="age", key="programs")
    assert list_output_files(directory) == COMMON_FILES | OUTCOME_FILES | {
        *(
            "usage.tsv",
            "scores.tsv",
            "compartments.tsv",
            "top_genes.tsv",
            "enrichment.tsv",
            "gene_scores.tsv",
            "ranks.tsv",
        ),
        *("model.h5ad", "programs.gmt", "cnmf.gene_spectra_score.txt", "starcat_spectra.txt"),
    }
    usage = read_tsv(directory / "usage.tsv", "sample").filter(like="usage_")
    np.testing.assert_allclose(usage, adata.obsm["X_programs"], atol=1e-5)
    np.testing.assert_allclose(read_tsv(directory / "scores.tsv", "sample"), on.get.scores(adata), atol=1e-5)
    np.testing.assert_allclose(
        read_tsv(directory / "hazard_ratios.tsv")["hazard_ratio"],
        on.get.survival(adata, key="programs")["hazard_ratio"],
        rtol=1e-4,
    )
    assert set(read_tsv(directory / "associations.tsv")["column"]) == {"truth", "purity", "age"}


def test_compartments_follow_the_planted_purity(program_run, library_fit):
    compartments = read_tsv(program_run[0] / "compartments.tsv", "sample")
    np.testing.assert_allclose(compartments.sum(axis=1), 1, atol=1e-5)
    assert compartments["stroma"].corr(library_fit.obs["purity"]) < -0.9


def test_terminal_summary_has_samples_labels_and_survival(program_run, basal_program):
    _, output = program_run
    assert "The 60 samples were described by 3 gene programs" in output
    assert output.count("(stroma") == 1
    assert f"shorter with a higher usage of program {basal_program}," in output
    assert "pass --observations 'cells'" in output
    assert "`" not in output


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_single_program_gets_no_tests_scores_or_exports(discovery_arguments):
    output = run_command(f"programs {discovery_arguments} -k 1 {FAST_OPTIONS} --test age -o out")
    assert "the clinical tests were not done" in output
    assert list_output_files("out").isdisjoint({"scores.tsv", "programs.gmt", *OUTCOME_FILES})


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_centred_values_get_user_labels_and_no_unlogged_spectra():
    logs = np.log2(make_tumours_with_outcome().to_df() + 1)
    (logs - logs.mean()).T.to_csv("centred.tsv", sep="\t")
    Path("sets.gmt").write_text(GMT_TEXT)
    run_command(f"programs centred.tsv -k 3 {FAST_OPTIONS} --gene-sets sets.gmt -o out")
    programs = read_tsv("out/programs.tsv")
    assert programs.set_index("program")["label"][find_program(programs, "basal")] == "=1+1"
    assert {"enrichment.tsv", "cnmf.gene_spectra_score.txt"} <= list_output_files("out")
    assert set(programs["compartment"]) == {"tumour", "stroma"}
    assert list_output_files("out").isdisjoint({"starcat_spectra.txt", "compartments.tsv", *OUTCOME_FILES})


@pytest.mark.parametrize(
    "source", ["", "model.h5ad", "programs.gmt", "cnmf.gene_spectra_score.txt", "starcat_spectra.txt"]
)
@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_each_export_finds_the_prognostic_program_in_another_cohort(
    source, program_run, validation_arguments, basal_program
):
    output = run_command(f"score {validation_arguments} {program_run[0] / source} --test truth -o out")
    assert "3 programs were scored in 60 samples" in output
    assert list_output_files("out") == COMMON_FILES | OUTCOME_FILES | {"scores.tsv"}
    basal_row = read_tsv("out/hazard_ratios.tsv").set_index("program").loc[basal_program]
    assert basal_row["lower"] > 1
    assert set(read_tsv("out/associations.tsv")["column"]) == {"truth"}


def test_score_keeps_set_names_as_text_and_marks_unscored_sets(validation_arguments):
    Path("sets.gmt").write_text(GMT_TEXT)
    output = run_command(f"score {validation_arguments} sets.gmt --patient none -o out")
    assert "absent: 0 of 3 genes, no score" in output
    assert "--min-genes 5" in output
    header = next(openpyxl.load_workbook("out/tables.xlsx")["scores"].rows)
    assert [cell.value for cell in header] == ["sample", "=1+1", "sample", "absent"]
    assert {cell.data_type for cell in header} == {"s"}
    assert "sets.gmt --output out --patient none" in read_report("out")


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_projection_of_bulk_programs_is_tested_against_outcome(
    program_run, validation_arguments, basal_program
):
    output = run_command(f"project {validation_arguments} -r {program_run[0]} -o out")
    assert "was found in 60 samples" in output
    assert list_output_files("out") == COMMON_FILES | OUTCOME_FILES | {"usage.tsv", "compartments.tsv"}
    assert read_tsv("out/hazard_ratios.tsv").set_index("program")["lower"][basal_program] > 1


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_poor_fit_leads_the_summary_and_skips_the_default_tests(program_run):
    unrelated = make_tumours_with_outcome(seed=1)
    unrelated.var_names = np.random.default_rng(0).permutation(unrelated.var_names)
    output = run_command(f"project {write_cohort(unrelated, Path())} -r {program_run[0]} -o out")
    for text in (output, read_report("out")):
        assert "3 gene programs fit the 60 samples badly" in text
        assert "onconmf score" in text
    assert list_output_files("out") == COMMON_FILES | {"usage.tsv"}


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_classes_that_follow_stroma_suggest_the_flag():
    impure_tumours = make_planted_tumours("normal", 50, log2_fold=1, n_genes=300)
    output = run_command(f"run {write_cohort(impure_tumours, Path())} -k 2 {FAST_OPTIONS} -o out")
    for text in (output, read_report("out")):
        assert "onconmf run with --programs tumour" in text


@pytest.mark.usefixtures("stub_workbook")
def test_run_on_tumour_programs_finds_the_subtypes(discovery_arguments, validation_arguments, library_fit):
    run_command(f"run {discovery_arguments} -k 2 {FAST_OPTIONS} --programs tumour -o out")
    assert on.metrics.accuracy(library_fit.obs["truth"], read_tsv("out/clusters.tsv")["cluster"]) > 0.9
    assert "stroma" in set(read_tsv("out/programs.tsv")["compartment"])
    # The directory has both results, and its classes are the reference.
    run_command(f"project {validation_arguments} -r out -o projected")
    assert "clusters.tsv" in list_output_files("projected")


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_run_on_numbered_programs_matches_the_library(discovery_arguments, program_run, library_fit):
    names = [find_program(on.get.programs(library_fit), prefix) for prefix in ("basal", "classical")]
    choice = f"--programs {','.join(names)} --programs-from {program_run[0]}"
    run_command(f"run {discovery_arguments} -k 2 {FAST_OPTIONS} {choice} -o out")
    expected = on.tl.nmf_cluster(library_fit, 2, programs=names, n_runs=6, n_jobs=1, copy=True)
    assert read_tsv("out/clusters.tsv")["cluster"].tolist() == expected.obs["nmf"].astype(int).tolist()


@pytest.mark.usefixtures("stub_workbook", "stub_h5ad_files")
def test_run_finds_the_subtypes_of_another_cohort_from_a_model_file(validation_arguments, program_run):
    choice = f"--programs tumour --programs-from {program_run[0] / 'model.h5ad'}"
    run_command(f"run {validation_arguments} -k 2 {FAST_OPTIONS} {choice} -o out")
    expected_subtypes = make_tumours_with_outcome(seed=1).obs["truth"]
    assert on.metrics.accuracy(expected_subtypes, read_tsv("out/clusters.tsv")["cluster"]) > 0.9


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("run {data} --programs 0,1", "give its directory with --programs-from"),
        ("run absent.tsv --programs-from {programs}", "--programs-from needs --programs"),
        ("run absent.tsv --programs 0,9 --programs-from {programs}", "--programs has '9'"),
        ("run absent.tsv --programs 0 --programs-from {programs}/usage.tsv", "--programs-from must be"),
        ("run rna=absent.tsv --programs tumour", "one data type"),
        ("score {data} .", "has no result.h5ad or model.h5ad"),
        ("run {data} --programs ,", "--programs is empty"),
        ("programs {data} --observations tumours", "--observations"),
        ("programs {data} --test Age", "no column named 'Age'"),
        ("programs {data} --survival-covariate stage", "no column named 'stage'"),
        ("score absent.tsv absent.gmt", "There is no file 'absent.gmt'. PROGRAMS must be"),
        ("score {data} {programs} --genes 0", "--genes must"),
        ("score {data} {programs} --patient donor", "no column named 'donor'"),
        ("project {data} -r {programs} --gene-sets hallmark", "score the sets with onconmf score"),
    ],
)
@pytest.mark.usefixtures("forbid_fit")
def test_errors_name_flags_and_leave_no_output_directory(
    arguments, expected_error, discovery_arguments, program_run
):
    command = arguments.format(data=discovery_arguments, programs=program_run[0])
    assert expected_error in run_command(f"{command} -o out", expected_exit_code=1).splitlines()[-1]
    assert not Path("out").exists()


def test_score_does_not_replace_the_directory_of_its_programs(validation_arguments, program_run):
    directory, _ = program_run
    output = run_command(
        f"score {validation_arguments} {directory} -o {directory} --overwrite", expected_exit_code=1
    )
    assert "would replace the input" in output
