"""Projection, model files, scores and tests of meta-programs."""

import anndata
import numpy as np
import pandas as pd
import pytest

import onconmf as on

from support.meta_programs import MARKER_SETS, PRIVATE_SETS, copy_meta_program_fit, simulate_tumours


@pytest.fixture
def model_path(tmp_path):
    on.write_model(copy_meta_program_fit(), tmp_path / "model.h5ad")
    return tmp_path / "model.h5ad"


def compute_planted_correlations(adata, slot="X_programs"):
    return np.corrcoef(np.asarray(adata.obsm[slot]).T, adata.obsm["true"].T).diagonal(3)


def test_projection_of_the_fitted_cells_repeats_their_usage():
    reference = copy_meta_program_fit()
    query = simulate_tumours()
    on.tl.nmf_project(query, reference, key="programs")
    np.testing.assert_allclose(query.obsm["X_programs"], reference.obsm["X_programs"], atol=1e-5)
    pd.testing.assert_series_equal(query.obs["programs"], reference.obs["programs"])


def test_model_file_projects_new_patients_with_missing_genes(model_path):
    query = simulate_tumours(5)[:, ::-1][:, :600].copy()
    on.tl.nmf_project(query, model_path, key="programs")
    assert compute_planted_correlations(query).min() > 0.9
    assert on.get.programs(query)["label"].tolist() == list(MARKER_SETS)


def test_query_without_the_patient_column_is_warned_and_can_name_another(model_path):
    query = simulate_tumours(5)
    expected = on.tl.nmf_project(query, model_path, key="programs", copy=True).obsm["X_programs"]
    query.obs = query.obs.rename(columns={"patient": "donor"})
    with pytest.warns(UserWarning, match="taken as one patient's"):
        on.tl.nmf_project(query, model_path, key="programs")
    on.tl.nmf_project(query, model_path, key="programs", batch="donor")
    np.testing.assert_allclose(query.obsm["X_programs"], expected, atol=1e-6)


def test_model_file_holds_nothing_of_a_single_patient(model_path):
    assert b"Smith" not in model_path.read_bytes()
    record = anndata.read_h5ad(model_path).uns["programs"]
    assert not {"has_program", "patients", "patient_programs", "patient_program_genes"} & set(record)
    assert not set(record["top_genes"].iloc[:30].to_numpy().ravel()) & set(
        np.ravel(list(PRIVATE_SETS.values()))
    )


def test_model_file_omits_a_gene_that_two_patients_express(tmp_path):
    adata = simulate_tumours()
    counts = adata.X.toarray()
    gene = MARKER_SETS["shared0"][0]
    counts[adata.obs["patient"] > "Smith_b", adata.var_names.get_loc(gene)] = 0
    adata.X = counts
    on.tl.nmf_meta_programs(adata, "patient", n_jobs=1)
    assert adata.var["programs_used"][gene]
    on.write_model(adata, tmp_path / "model.h5ad")
    model = anndata.read_h5ad(tmp_path / "model.h5ad")
    assert gene not in {*model.var_names, *model.uns["programs"]["signatures"]["gene"]}


def test_scores_follow_the_planted_activities(model_path):
    query = simulate_tumours(5)
    on.tl.nmf_score(query, model_path)
    assert compute_planted_correlations(query, "X_scores").min() > 0.8


def test_cells_that_use_no_meta_program_count_in_a_test_of_patients():
    adata = copy_meta_program_fit()
    adata.obs["group"] = np.where(adata.obs["patient"] < "Smith_d", "with", "without")
    on.tl.nmf_associate(adata, "group")
    table = on.get.associations(adata).set_index("program")
    assert table["p_value"].idxmin() == "2"
    np.testing.assert_allclose(
        on.get.programs(adata)["mean_usage"], adata.obsm["X_programs"].mean(axis=0), rtol=1e-4
    )


def test_starcat_reference_includes_the_background(tmp_path):
    on.write_spectra(copy_meta_program_fit(), tmp_path / "reference.tsv")
    spectra = pd.read_csv(tmp_path / "reference.tsv", sep="\t", index_col=0)
    assert spectra.index.tolist() == ["0", "1", "2", "background"]
    ratios = spectra.loc["0"] / spectra.loc["background"]
    assert set(ratios.nlargest(20).index) <= set(MARKER_SETS["shared0"])
    assert 0.5 < ratios.median() < 1
