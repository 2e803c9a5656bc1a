"""A stored result stays consistent when its AnnData is renamed, subset, refitted or concatenated."""

import logging
import re
from datetime import date
from functools import partial
from html import unescape

import anndata
import numpy as np
import pytest
from matplotlib.text import Text

import onconmf as on

from support.synthetic import make_planted_counts

NAMES = ["Basal", "Luminal", "HER2"]
PLOTS = ["consensus", "silhouette", "usage", "markers", "loadings", "survival", "rank_flow"]


@pytest.fixture(scope="module")
def shared_result():
    adata = make_planted_counts(3, 39)
    adata.obs["months"] = np.arange(1.0, 40)
    adata.obs["died"] = np.arange(39) % 4 > 0
    on.tl.nmf_cluster(adata, ranks=[2, 3, 4], n_runs=6)
    on.tl.nmf_markers(adata)
    on.tl.nmf_enrich(adata, {"first": adata.var_names[:20]})
    on.tl.nmf_associate(adata, ["truth"])
    on.tl.nmf_survival(adata, "months", "died")
    return adata


@pytest.fixture
def adata(shared_result):
    return shared_result.copy()


@pytest.fixture
def report_text(tmp_path, monkeypatch):
    """A function that returns the text of an AnnData's report, without figures and date."""
    monkeypatch.setattr("onconmf.report._figures.draw_all_figures", lambda *_: {})

    def render_text(adata):
        on.report.write(adata, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8").replace(date.today().isoformat(), "")
        return " ".join(unescape(re.sub("<[^>]*>", " ", page.partition("<main>")[2])).split())

    return render_text


def get_marked_class(adata, gene):
    return adata.obs["nmf"][adata.obs["truth"] == int(gene[1:]) // 20].iloc[0]


@pytest.mark.parametrize(
    "relabel",
    [
        lambda column: column.cat.rename_categories(NAMES),
        lambda column: column.cat.rename_categories(["2", "0", "1"]),
        lambda column: column.cat.reorder_categories(["2", "0", "1"]),
        lambda column: column.cat.rename_categories(NAMES).cat.reorder_categories(sorted(NAMES)),
        lambda column: column.astype(str).map(dict(zip("012", NAMES, strict=True))),
        lambda column: column.astype(int) + 1,
    ],
)
def test_markers_follow_renamed_classes(adata, relabel, tmp_path):
    adata.obs["nmf"] = relabel(adata.obs["nmf"])
    adata.write_h5ad(tmp_path / "saved.h5ad")
    for result in (
        adata,
        anndata.read_h5ad(tmp_path / "saved.h5ad"),
        on.tl.nmf_markers(adata[::-1], copy=True),
    ):
        markers = on.get.markers(result, n_genes=5)
        assert markers["cluster"].tolist() == [
            str(get_marked_class(result, gene)) for gene in markers["gene"]
        ]
    query = on.tl.nmf_project(make_planted_counts(3, 39), adata, copy=True)
    assert query.obs["nmf"].tolist() == adata.obs["nmf"].astype(str).tolist()


def test_names_show_in_every_table_plot_and_page(adata, report_text):
    adata.obs["nmf"] = adata.obs["nmf"].cat.rename_categories(NAMES)
    for table in (on.get.classes(adata), on.get.markers(adata), on.get.survival(adata, "curves")):
        assert set(table["cluster"]) == set(NAMES)
    assert on.get.survival(adata, "pairs")["other"].tolist() == ["Luminal", "HER2", "HER2"]
    assert on.get.rank_classes(adata)["k3"].tolist() == adata.obs["nmf"].tolist()
    assert list(on.get.metagenes(adata))[2:] == [f"loading_{name}" for name in NAMES]
    for plot in PLOTS:
        axes = getattr(on.pl, plot)(adata, show=False)
        figure = (next(iter(axes.values())) if isinstance(axes, dict) else axes).figure
        texts = " ".join(text.get_text() for text in figure.findobj(Text))
        assert [name for name in NAMES if name not in texts] == [], plot
    assert "Basal : 13 samples" in report_text(adata)
    assert "Class 0" not in report_text(adata)


def test_a_subset_keeps_the_names_of_its_classes(adata):
    adata.obs["nmf"] = adata.obs["nmf"].cat.rename_categories(["1", "2", "3"])
    subset = adata[adata.obs["nmf"] != "3"].copy()
    assert on.get.markers(subset, "2")["gene"].tolist() == on.get.markers(adata, "2")["gene"].tolist()


def test_merged_classes_are_refused(adata):
    adata.obs["nmf"] = adata.obs["nmf"].astype(str).replace({"0": "ALL", "1": "ALL"})
    with pytest.raises(ValueError, match="merged or split"):
        on.get.markers(adata)


def test_survey_is_not_reported_after_refit_on_subset(adata, report_text):
    reason = adata.uns["nmf_rank"]["reason"]
    on.tl.nmf_cluster(adata, 2, n_runs=4)
    assert reason in report_text(adata)
    subset = on.tl.nmf_cluster(adata[:27], 3, n_runs=4, copy=True)
    assert reason not in report_text(subset)
    assert "survey of these data" not in report_text(subset)


def test_later_calls_leave_report_unchanged(adata, report_text):
    expected = report_text(adata)
    on.pp.select_genes(adata, 50)
    on.tl.nmf_rank(adata, [4, 5], n_runs=4)
    on.pp.log_transform(adata)
    assert report_text(adata) == expected


def test_findings_from_full_cohort_are_not_reported_for_subset(adata, report_text, caplog):
    subset = adata[:27].copy()
    page = report_text(subset)
    assert "made from 39 samples, and this page shows 27" in page
    assert "survival curves were made from other samples" in page
    assert "log-rank" not in page
    with caplog.at_level(logging.INFO, "onconmf"):
        on.get.survival(subset)
    assert "other samples" in caplog.text


def test_model_is_independent_of_var_changes(adata):
    expected = on.tl.nmf_project(make_planted_counts(3, 12, seed=0), adata, copy=True).obsm["X_nmf"]
    changed = adata[:5, 100:30:-1].copy()
    changed.varm["nmf"][:] = 0
    assert np.array_equal(
        on.tl.nmf_project(make_planted_counts(3, 12), changed, copy=True).obsm["X_nmf"], expected
    )
    query = make_planted_counts(3, 12)
    top_marker = on.get.markers(adata)["gene"][0]
    adata.var_names = adata.var_names.str.upper()
    query.var_names = adata.var_names
    assert np.array_equal(on.tl.nmf_project(query, adata, copy=True).obsm["X_nmf"], expected)
    assert on.get.markers(adata)["gene"][0] == top_marker.upper()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("second_part", ["same fit", "no result", "another fit", "another k"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"uns_merge": "first"},
        {"uns_merge": "same", "merge": "same"},
        {"uns_merge": "unique", "merge": "first", "join": "outer"},
    ],
)
def test_after_concat_functions_succeed_or_report_missing_result(adata, second_part, options, report_text):
    second = adata[20:] if second_part == "same fit" else make_planted_counts(3, 19, seed=1)
    if second_part.startswith("another"):
        on.tl.nmf_cluster(second, 3 if second_part == "another fit" else 2, n_runs=6)
        options = options | {"join": "outer"}
    joined = anndata.concat([adata[:20], second], index_unique="-", **options)
    inapplicable_getters = (
        "validation",
        "data_types",
        "programs",
        "program_genes",
        "patient_programs",
        "scores",
    )
    getter_names = [name for name in on.get.__all__ if name not in inapplicable_getters]
    calls = [getattr(on.get, name) for name in getter_names]
    calls += [partial(getattr(on.pl, name), show=False) for name in ("consensus", "markers", "rank_flow")]
    calls += [
        report_text,
        on.tl.nmf_markers,
        on.tl.nmf_associate,
        partial(on.tl.nmf_project, make_planted_counts()),
    ]
    outcomes = []
    for call in calls:
        try:
            call(joined)
            outcomes.append("works")
        except ValueError as error:
            outcomes.append("gone" if "gone" in str(error) else str(error))
    assert set(outcomes) <= {"works", "gone"}
    if second_part == "same fit" and options.get("uns_merge") == "first":
        assert set(outcomes) == {"works"}
    if second_part.startswith("another"):
        assert outcomes[getter_names.index("classes")] == "gone"
    on.tl.nmf_cluster(joined, 3, n_runs=2)
    assert len(on.get.classes(joined)) == 39
