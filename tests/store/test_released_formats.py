"""Results and model files that released versions wrote."""

from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pytest
from stored.make import OPTIONS_BY_KEY
from stored.make_models import simulate_mixtures

import onconmf as on
from onconmf._store import FORMAT

from support.synthetic import count_correct, make_planted_counts

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("format_number", range(1, FORMAT + 1))
def test_stored_result_supports_all_getters_and_report(format_number, tmp_path):
    stored = on.read(STORED_DIRECTORY / f"format-{format_number}.h5ad")
    other_getters = {
        "enrichment",
        "validation",
        "data_types",
        "programs",
        "program_genes",
        "patient_programs",
        "scores",
    }
    assert all(len(getattr(on.get, name)(stored)) for name in set(on.get.__all__) - other_getters)
    assert stored.uns["nmf_rank"]["best"] == 3
    query = on.tl.nmf_project(make_planted_counts(3, 24, 80), stored, copy=True)
    assert query.obs["nmf"].tolist() == stored.obs["nmf"].tolist()
    assert count_correct(query) == 24
    on.report.write(stored, tmp_path / "report.html")
    assert "Kaplan" in (tmp_path / "report.html").read_text()


@cache
def read_results_of_all_kinds(format_number):
    """Return the file with one result for each of `OPTIONS_BY_KEY`. Callers must copy it."""
    return on.read(STORED_DIRECTORY / f"format-{format_number}-kinds.h5ad")


@pytest.mark.usefixtures("unrendered_figures")
@pytest.mark.parametrize("format_number", range(1, FORMAT + 1))
@pytest.mark.parametrize("key", OPTIONS_BY_KEY)
def test_each_result_kind_reproduces_its_stored_outputs(format_number, key, tmp_path):
    stored = read_results_of_all_kinds(format_number).copy()
    classes = on.get.classes(stored, key=f"{key}_again")
    original_repr = repr(stored)
    query = on.tl.nmf_project(
        stored, stored, key=key, layer=stored.uns[f"{key}_markers"].get("layer"), key_added="now", copy=True
    )
    assert query.obs["now"].tolist() == classes["cluster"].tolist()
    expected_usage = stored.obsm[f"X_{key}_again"]
    np.testing.assert_allclose(query.obsm["X_now"], expected_usage, atol=1e-3 * expected_usage.max())
    np.testing.assert_allclose(on.get.metagenes(stored, key=key).iloc[:, 2:], stored.varm[key], atol=1e-6)
    # The stored markers were ranked by loading. They are still markers, with the same statistics.
    recomputed = on.tl.nmf_markers(stored, key=key, normalize=format_number > 2, copy=True)
    markers = on.get.markers(stored, key=key).merge(
        on.get.markers(recomputed, key=key), how="left", on=["cluster", "gene", "direction"]
    )
    for column in ("loading", "mean", "mean_others"):
        np.testing.assert_allclose(markers[f"{column}_x"], markers[f"{column}_y"], rtol=1e-4)
    if key in ("split", "single"):
        for report_key in (key, f"{key}_again"):
            on.report.write(stored, tmp_path / "report.html", key=report_key)
    assert repr(stored) == original_repr


@pytest.mark.parametrize("names", [["Basal", "Luminal", "HER2"], ["2", "0", "1"]])
@pytest.mark.parametrize("key", ["capped", "single"])
def test_classes_of_format_1_may_be_renamed(names, key):
    stored = read_results_of_all_kinds(1).copy()
    expected = on.get.markers(stored, "0", key=key)["gene"].tolist()
    stored.obs[key] = stored.obs[key].cat.rename_categories(names)
    assert on.get.markers(stored, names[0], key=key)["gene"].tolist() == expected


@pytest.mark.parametrize("format_number", range(3, FORMAT + 1))
def test_stored_programs_reproduce_their_usage(format_number, tmp_path):
    stored = on.read(STORED_DIRECTORY / f"format-{format_number}-programs.h5ad")
    assert on.get.programs(stored)["n_patients"].tolist() == [2, 2, 2]
    query = on.tl.nmf_project(stored, stored, key="programs", key_added="now", copy=True)
    np.testing.assert_allclose(query.obsm["X_now"], stored.obsm["X_programs"], atol=1e-4)
    on.report.write(stored, tmp_path / "report.html")
    assert on.get.program_genes(stored)["gene"][0] in (tmp_path / "report.html").read_text()


@pytest.mark.filterwarnings("ignore:Samples that are unlike every class")
@pytest.mark.parametrize("format_number", range(1, FORMAT + 1))
@pytest.mark.parametrize("origin", ["model file", "rewritten model file", "result", "result's model file"])
def test_stored_model_reproduces_its_projection(format_number, origin, tmp_path):
    suffix = "" if origin.startswith("result") else "-model"
    path = STORED_DIRECTORY / f"format-{format_number}{suffix}.h5ad"
    if origin in ("rewritten model file", "result's model file"):
        on.write_model(anndata.read_h5ad(path), tmp_path / "model.h5ad")
        path = tmp_path / "model.h5ad"
    query = on.tl.nmf_project(simulate_mixtures(), path, copy=True)
    with np.load(STORED_DIRECTORY / f"format-{format_number}-projection.npz") as expected:
        np.testing.assert_array_equal(query.obs["nmf"].to_numpy(str), expected["classes"])
        np.testing.assert_allclose(
            query.obsm["X_nmf"], expected["usage"], atol=1e-3 * expected["usage"].max()
        )
    assert ("earlier release" in query.uns["nmf"]["notes"]) == (format_number < 3)


@pytest.mark.filterwarnings("ignore:The query seems")
@pytest.mark.parametrize("format_number", [1, 2])
def test_converted_model_never_rejects_or_aligns(format_number):
    path = STORED_DIRECTORY / f"format-{format_number}-model.h5ad"
    members = on.tl.nmf_project(make_planted_counts(3, 24, 80), path, copy=True)
    mixtures = on.tl.nmf_project(simulate_mixtures(), path, copy=True)
    assert members.obs["nmf_confidence"].min() > 0.99
    assert 1 / 3 <= mixtures.obs["nmf_confidence"].min() < 0.9

    unrelated = on.tl.nmf_project(make_planted_counts(1, 24, 80, seed=5), path, align=True, copy=True)
    assert unrelated.obs["nmf"].notna().all()
    assert unrelated.uns["nmf"]["n_aligned"] == 0
    assert "nmf_distance" not in unrelated.obs


def test_converted_model_never_predicts_an_empty_class(tmp_path):
    stored = anndata.read_h5ad(STORED_DIRECTORY / "format-2-model.h5ad")
    stored.uns["nmf"]["model"]["classifier"]["centres"][1] = np.inf
    on.write_model(stored, tmp_path / "model.h5ad")
    query = on.tl.nmf_project(simulate_mixtures(), tmp_path / "model.h5ad", copy=True)
    assert set(query.obs["nmf"]) == {"0", "2"}
