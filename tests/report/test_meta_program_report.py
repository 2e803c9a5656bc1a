"""The report of meta-programs: fits with three, one and none, and their projections and scores."""

import html
import re

import anndata
import numpy as np
import pandas as pd
import pytest

import onconmf as on

from support.meta_programs import (
    MARKER_SETS,
    PATIENTS,
    PRIVATE_SETS,
    SHARED_PATIENT_COUNTS,
    copy_meta_program_fit,
    simulate_tumours,
)
from support.programs import extract_text, render_report

MARKUP = "<script>$\\bad{$"
"""A name that must be escaped in HTML, and that raises if matplotlib parses it as mathtext."""
UNTRUE_PHRASES = re.compile(
    r"all programs sums to 1|sum of 1|share of .{0,20}runs|[Uu]nstable|Why \d|average is"
)
"""Phrases of the report of other programs."""

pytestmark = pytest.mark.filterwarnings("ignore:No meta-programs", "ignore:These patients have fewer")


def find_section(report_html, section_id):
    return re.search(f'<section id="{section_id}">.*?</section>', report_html, re.DOTALL)[0]


def read_table_rows(report_html, section_id):
    """Return the texts of the cells of each row of the table in a section, without its header."""
    rows = re.findall("<tr.*?</tr>", find_section(report_html, section_id), re.DOTALL)[1:]
    return [
        [extract_text(f"<body>{cell}") for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.DOTALL)]
        for row in rows
    ]


def list_figures(report_html):
    return re.findall('figure id="figure-(.*?)"', report_html)


def simulate_marked_up_tumours():
    """Return six tumours and a seventh of 10 cells, with `MARKUP` in the names of the patients and of their column."""
    adata = simulate_tumours(cell_counts=(150, 90, 200, 120, 100, 160, 10))
    adata.obs[MARKUP] = MARKUP + adata.obs.pop("patient")
    return adata


@pytest.fixture(scope="module")
def marked_up_fit(tmp_path_factory):
    """The fit of `simulate_marked_up_tumours`, as it is read back from a file."""
    adata = simulate_marked_up_tumours()
    gene_sets = {MARKUP + name: genes for name, genes in (MARKER_SETS | PRIVATE_SETS).items()}
    on.tl.nmf_meta_programs(adata, MARKUP, gene_sets=gene_sets, n_runs=6, rng=2, n_jobs=1)
    on.tl.nmf_enrich(adata, MARKER_SETS, key="programs")
    path = tmp_path_factory.mktemp("meta_program_fit") / "fit.h5ad"
    adata.write_h5ad(path)
    return anndata.read_h5ad(path)


@pytest.fixture(scope="module")
def report_html(marked_up_fit, tmp_path_factory):
    return render_report(marked_up_fit, tmp_path_factory.mktemp("meta_program_report"))


def test_summary_has_planted_programs(report_html):
    assert "<h1>3 meta-programs were found in 6 patients.</h1>" in report_html
    rows = read_table_rows(report_html, "answer")
    for index, (row, patient_count) in enumerate(zip(rows, SHARED_PATIENT_COUNTS, strict=True)):
        name, patients, _, genes, pathways = row
        assert name == f"Meta-program {index} {MARKUP}shared{index}"
        assert patients == f"{patient_count} of 6"
        assert set(genes.split(" · ")) <= set(MARKER_SETS[f"shared{index}"])
        assert pathways.split(" · ")[0] == f"shared{index}"


def test_patients_are_marked_as_planted(report_html):
    rows = read_table_rows(report_html, "patients")
    assert [row[0] for row in rows] == [MARKUP + patient for patient in PATIENTS]
    is_marked = [["✓" in cell for cell in row[1:]] for row in rows]
    assert np.array_equal(is_marked, np.arange(6)[:, None] < SHARED_PATIENT_COUNTS)


def test_private_programs_are_listed_apart(report_html):
    assert "These are not findings" in find_section(report_html, "private")
    labelled_rows = {(row[0], row[3]) for row in read_table_rows(report_html, "private") if row[3]}
    assert labelled_rows == {(MARKUP + patient, MARKUP + patient) for patient in PATIENTS}


def test_small_patient_is_listed_as_left_out(report_html):
    assert f"<li>{MARKUP}Smith_g</li>" in html.unescape(find_section(report_html, "left-out"))
    assert "1 more patient had too few cells" in report_html


def test_names_are_escaped(report_html):
    assert "<script" not in report_html


def test_figures_start_with_overlaps(report_html):
    expected_names = [
        "program_overlap",
        "program_usage_by_patient",
        "program_usage",
        "enrichment",
        "programs",
    ]
    assert list_figures(report_html) == expected_names


def test_methods_state_parameters_of_fit(report_html):
    text = extract_text(report_html)
    assert f"Each of 6 patients (by {MARKUP}) was fitted alone" in text
    assert "in 6 runs (seed 2)" in text
    assert "These fits had 820 cells in all. They excluded 1 patient with fewer than 30" in text
    assert "Nature 618:598" in text
    assert "got no usage" not in text
    assert not UNTRUE_PHRASES.search(text)


def test_code_in_report_reproduces_usage_and_labels(marked_up_fit, report_html):
    code = html.unescape(re.search("<pre>(.*?)</pre>", report_html, re.DOTALL)[1])
    reproduction = simulate_marked_up_tumours()
    exec(code, {"onconmf": on, "adata": reproduction, "your_gene_sets": MARKER_SETS})
    assert np.allclose(reproduction.obsm["X_programs"], marked_up_fit.obsm["X_programs"], atol=1e-4)
    assert list(on.get.programs(reproduction)["label"]) == list(MARKER_SETS)


def test_single_meta_program_is_a_finding(tmp_path):
    report_html = render_report(copy_meta_program_fit((5,)), tmp_path)
    assert "<h1>1 meta-program was found in 6 patients.</h1>" in report_html
    assert [row[:2] for row in read_table_rows(report_html, "answer")] == [
        ["Meta-program 0 shared0", "5 of 6"]
    ]
    assert {"program_overlap", "program_usage", "programs"} <= set(list_figures(report_html))
    assert not UNTRUE_PHRASES.search(extract_text(report_html))


def test_fit_without_meta_programs_lists_only_private_programs(tmp_path):
    report_html = render_report(copy_meta_program_fit(()), tmp_path)
    assert "<h1>No meta-program was found in 6 patients.</h1>" in report_html
    assert re.findall('<section id="(.*?)"', report_html) == [
        "answer",
        "overlap",
        "private",
        "data",
        "methods",
    ]
    assert {row[0] for row in read_table_rows(report_html, "private")} == set(PATIENTS)
    assert "usage" not in extract_text(report_html)


@pytest.mark.usefixtures("stub_figures")
def test_subset_keeps_patients_of_fit(tmp_path):
    adata = copy_meta_program_fit()
    report_html = render_report(adata[adata.obs["patient"] != PATIENTS[0]].copy(), tmp_path)
    assert "made from 820 cells, and this page shows 670" in report_html
    rows = {row[0]: row[1:] for row in read_table_rows(report_html, "patients")}
    assert rows[PATIENTS[0]] == ["✓ –"] * 3
    assert all(re.fullmatch(r"✓ [123]\d%", cell) for cell in rows[PATIENTS[1]])


@pytest.mark.usefixtures("stub_figures")
def test_tables_of_200_patients_are_collapsed(tmp_path):
    adata = copy_meta_program_fit()
    record = adata.uns["programs"]
    names = [f"P{index}" for index in range(200)]
    record["has_program"] = pd.DataFrame(True, names, record["has_program"].columns)
    record["patient_programs"] = record["patient_programs"].sample(200, replace=True, random_state=0)
    record["patient_programs"] = record["patient_programs"].assign(patient=names, meta_program=-1)
    report_html = render_report(adata, tmp_path)
    for section_id in ("patients", "private"):
        assert len(read_table_rows(report_html, section_id)) == 200
        assert "<details>" in find_section(report_html, section_id)


def test_projection_counts_patients_of_query(tmp_path):
    query = simulate_tumours(1, (2, 5, 0))
    on.tl.nmf_project(query, copy_meta_program_fit(), key="programs")
    report_html = render_report(query, tmp_path)
    text = extract_text(report_html)
    assert "The usage of the reference's 3 meta-programs was found in 820 cells." in text
    assert [row[1] for row in read_table_rows(report_html, "answer")][:2] == ["2 of 6", "5 of 6"]
    assert "in each patient (by patient)" in text
    assert "✓" not in text
    assert not UNTRUE_PHRASES.search(text)


@pytest.mark.usefixtures("stub_figures")
def test_scores_of_single_meta_program_are_reported(tmp_path):
    query = simulate_tumours(1)
    on.tl.nmf_score(query, copy_meta_program_fit((5,)))
    report_html = render_report(query, tmp_path)
    assert "<h1>1 program was scored in 820 cells.</h1>" in report_html
    assert read_table_rows(report_html, "answer")[0][0] == "Program 0 shared0"
