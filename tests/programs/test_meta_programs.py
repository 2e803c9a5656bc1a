"""`tl.nmf_meta_programs` against planted and published programs, and on awkward input."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import onconmf as on

from support.meta_programs import (
    GENE_NAMES,
    MARKER_COUNT,
    MARKER_SETS,
    PATIENTS,
    PRIVATE_SETS,
    SHARED_PATIENT_COUNTS,
    copy_meta_program_fit,
    simulate_tumours,
)


def fit_meta_programs(adata, **options):
    on.tl.nmf_meta_programs(adata, "patient", **({"n_jobs": 1} | options))
    return adata


def list_top_genes(adata, gene_count=MARKER_COUNT):
    return [set(rows["gene"]) for _, rows in on.get.program_genes(adata, gene_count).groupby("program")]


def assert_planted_programs(adata):
    """Assert that the programs are the shared ones in order, each with nearly all of its markers at the top."""
    top_genes = list_top_genes(adata)
    assert len(top_genes) == len(MARKER_SETS)
    for genes, markers in zip(top_genes, MARKER_SETS.values(), strict=True):
        assert len(genes & set(markers)) >= 0.9 * MARKER_COUNT


def test_shared_programs_are_found_with_their_patients_and_names():
    adata = copy_meta_program_fit()
    assert_planted_programs(adata)
    table = on.get.programs(adata)
    assert table["n_patients"].tolist() == list(SHARED_PATIENT_COUNTS)
    assert table["patients"].tolist() == [", ".join(PATIENTS[:count]) for count in SHARED_PATIENT_COUNTS]
    assert table["label"].tolist() == list(MARKER_SETS)
    assert table["stable"].all()


def test_usage_follows_planted_activity_and_not_copy_number():
    adata = copy_meta_program_fit()
    usage = adata.obsm["X_programs"]
    planted = adata.obsm["true"]
    assert np.corrcoef(usage.T, planted.T).diagonal(3).min() > 0.93
    assert usage.min() >= 0
    np.testing.assert_allclose(usage.sum(axis=1) + adata.obs["programs_background"], 1, atol=1e-5)
    inactive_means = (
        pd.DataFrame(np.where(planted == 0, usage, np.nan)).groupby(adata.obs["patient"].to_numpy()).mean()
    )
    assert inactive_means.to_numpy().max() < 0.1 * usage[planted > 0].mean()


def test_cells_without_an_active_program_have_no_main_program():
    adata = copy_meta_program_fit()
    assert np.mean(adata.obs["programs"].isna() == ~adata.obsm["true"].any(axis=1)) > 0.95


def test_private_programs_are_listed_apart():
    table = on.get.patient_programs(copy_meta_program_fit())
    private = table[table["meta_program"].isna()]
    assert private["patient"].tolist() == list(PATIENTS)
    for patient, genes in zip(private["patient"], private["top_genes"], strict=True):
        assert set(genes.split(", ")) <= set(PRIVATE_SETS[patient])
    shared = table.dropna()
    assert (shared["label"] == "shared" + shared["meta_program"].astype(str)).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shared_patient_counts", [(), (2, 2)])
def test_nothing_is_found_without_three_sharing_patients(seed, shared_patient_counts, tmp_path):
    adata = simulate_tumours(seed, shared_patient_counts)
    with pytest.warns(UserWarning, match="No meta-programs were found"):
        fit_meta_programs(adata)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    adata = anndata.read_h5ad(tmp_path / "fit.h5ad")
    assert adata.obsm["X_programs"].shape == (adata.n_obs, 0)
    assert on.get.programs(adata).empty
    assert on.get.program_genes(adata).empty
    assert len(on.get.patient_programs(adata)) == len(PATIENTS) + sum(shared_patient_counts)
    with pytest.raises(ValueError, match="has no meta-programs"):
        on.write_model(adata, tmp_path / "model.h5ad")


def test_patients_of_pure_noise_have_no_programs():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2, 1, 500) * rng.lognormal(0, 0.4, (400, 1))).astype(np.float32)
    adata = anndata.AnnData(counts, pd.DataFrame({"patient": np.arange(400) % 4}).rename(index=str))
    with pytest.warns(UserWarning, match="have 0 stable programs"):
        fit_meta_programs(adata)
    assert on.get.patient_programs(adata).empty
    with pytest.raises(ValueError, match="nothing to draw"):
        on.pl.program_overlap(adata)


def test_single_meta_program_has_graded_usage_genes_and_pathways():
    adata = copy_meta_program_fit((5,))
    assert np.corrcoef(adata.obsm["X_programs"][:, 0], adata.obsm["true"][:, 0])[0, 1] > 0.93
    assert list_top_genes(adata, 20)[0] <= set(MARKER_SETS["shared0"])
    on.tl.nmf_enrich(adata, MARKER_SETS)
    assert on.get.enrichment(adata).nsmallest(1, "p_value")["gene_set"].tolist() == ["shared0"]


def test_markers_of_one_meta_program_are_not_enriched_in_another():
    adata = copy_meta_program_fit()
    on.tl.nmf_enrich(adata, MARKER_SETS)
    significant = on.get.enrichment(adata).query("q_value < 0.05")
    assert significant["gene_set"].tolist() == list(MARKER_SETS)
    assert np.abs(adata.varm["programs"]).max() <= 1


@pytest.mark.parametrize(("state_count", "seed"), [(2, 0), (2, 1), (3, 2), (3, 3)])
def test_states_that_cover_all_cells_are_all_found(state_count, seed):
    rng = np.random.default_rng(seed)
    is_marker = np.arange(600) // 30 == np.arange(state_count)[:, None]
    patients = np.arange(400) // 100
    means = rng.gamma(2, 1, 600) * rng.lognormal(0, 0.3, (4, 600))[patients]
    means *= np.where(is_marker[rng.integers(state_count, size=400)], 6, 1)
    counts = rng.poisson(means * rng.lognormal(7.5, 0.3, (400, 1)) / means.sum(axis=1, keepdims=True))
    adata = fit_meta_programs(anndata.AnnData(counts, pd.DataFrame({"patient": patients}).rename(index=str)))
    states = [{int(gene) // 30 for gene in genes} for genes in list_top_genes(adata, 20)]
    assert sorted(states, key=min) == [{state} for state in range(state_count)]


def test_programs_that_are_active_together_stay_apart():
    adata = simulate_tumours(1, (6, 6))
    counts = adata.X.toarray()
    first, second = (np.isin(GENE_NAMES, MARKER_SETS[name]) for name in ("shared0", "shared1"))
    # Half of the first program's cells also get the second.
    rows = np.flatnonzero(adata.obsm["true"][:, 0])[::2]
    counts[np.ix_(rows, second)] += np.random.default_rng(0).poisson(
        3 * counts[:, second].mean(axis=0), (len(rows), 30)
    )
    adata.X = counts
    top_genes = list_top_genes(fit_meta_programs(adata))
    assert sorted(map(sorted, top_genes)) == sorted([sorted(GENE_NAMES[first]), sorted(GENE_NAMES[second])])


@pytest.mark.parametrize("form", ["dense", "logged", "shuffled", "missing", "zero-filled"])
def test_other_forms_of_the_counts_give_the_planted_programs(form):
    adata = simulate_tumours(2)
    rng = np.random.default_rng(0)
    counts = adata.X.toarray()
    if form == "logged":
        counts = sparse.csr_matrix(np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True)))
    elif form == "missing":
        counts[rng.random(counts.shape) < 0.02] = np.nan
    elif form == "zero-filled":
        is_marker = np.isin(GENE_NAMES, np.concatenate(list(MARKER_SETS.values())))
        counts[np.ix_(adata.obs["patient"] > "Smith_d", np.flatnonzero(~is_marker)[:100])] = 0
    adata.X = counts
    adata = fit_meta_programs(adata[rng.permutation(adata.n_obs)].copy() if form == "shuffled" else adata)
    assert_planted_programs(adata)
    assert np.corrcoef(adata.obsm["X_programs"].T, adata.obsm["true"].T).diagonal(3).min() > 0.9


def test_small_panel_of_genes_gives_the_planted_programs():
    adata = fit_meta_programs(simulate_tumours()[:, :200].copy())
    assert on.get.programs(adata)["n_patients"].tolist() == list(SHARED_PATIENT_COUNTS)
    for genes, markers in zip(list_top_genes(adata, 4), MARKER_SETS.values(), strict=True):
        assert genes <= set(markers)


def test_result_is_the_same_on_disk_and_with_more_threads_and_input_is_unchanged(tmp_path):
    adata = simulate_tumours()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = fit_meta_programs(anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), n_jobs=3)
    np.testing.assert_array_equal(backed.obsm["X_programs"], copy_meta_program_fit().obsm["X_programs"])
    result = on.tl.nmf_meta_programs(adata, "patient", copy=True)
    assert "programs" in result.uns
    assert "programs" not in adata.uns
    assert (adata.X != simulate_tumours().X).nnz == 0


def test_small_patients_and_unlabelled_cells_are_left_out_but_get_a_usage():
    adata = simulate_tumours(0, (7, 4, 3), (150, 90, 200, 120, 100, 160, 12))
    adata.obs.loc[adata.obs_names[:20], "patient"] = None
    adata.obs["patient"] = adata.obs["patient"].astype("category").cat.add_categories("unused")
    with (
        pytest.warns(UserWarning, match="20 cells have no patient"),
        pytest.warns(UserWarning, match="'Smith_g'"),
    ):
        fit_meta_programs(adata)
    assert_planted_programs(adata)
    assert list(adata.uns["programs"]["left_out"]) == ["Smith_g"]
    is_left_out = ~adata.obs["patient"].isin(PATIENTS).to_numpy()
    assert (
        np.corrcoef(adata.obsm["X_programs"][is_left_out, 0], adata.obsm["true"][is_left_out, 0])[0, 1] > 0.85
    )


def test_patient_of_identical_cells_is_left_out():
    adata = simulate_tumours()
    counts = adata.X.toarray()
    counts[adata.obs["patient"] == "Smith_f"] = counts[-1]
    adata.X = counts
    with pytest.warns(UserWarning, match="distinct cells.*'Smith_f'"):
        fit_meta_programs(adata)
    assert on.get.programs(adata)["n_patients"].tolist() == [5, 4, 3]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(820) % 2, "at least 3 patients, but there are 2"),
        (np.minimum(np.arange(820) // 400, 2), "there are 2, besides 1 with fewer than 30"),
        (np.full(820, np.nan), "there are 0"),
        (np.arange(820), "besides 820 with fewer"),
    ],
)
def test_too_few_patients_are_refused(labels, message):
    adata = simulate_tumours()
    adata.obs["patient"] = labels
    with pytest.raises(ValueError, match=message):
        fit_meta_programs(adata)
    assert "programs" not in adata.uns


def test_other_bad_input_is_refused(leukemia):
    adata = simulate_tumours()
    with pytest.raises((KeyError, ValueError), match="donor"):
        on.tl.nmf_meta_programs(adata, "donor")
    with pytest.raises(ValueError, match="must name the column"):
        on.tl.nmf_meta_programs(adata, None)
    with pytest.raises(ValueError, match="would replace the column"):
        fit_meta_programs(adata, key_added="patient")
    adata.X = adata.X.toarray() - adata.X.toarray().mean(axis=0)
    with pytest.raises(ValueError, match="centred or scaled"):
        fit_meta_programs(adata)
    with pytest.raises(ValueError, match="look like bulk samples"):
        on.tl.nmf_meta_programs(leukemia, "subtype")


def test_later_fit_of_programs_removes_the_background_but_no_column_of_the_user():
    adata = copy_meta_program_fit()
    on.tl.nmf_programs(adata, 2, n_runs=4, n_jobs=1)
    assert "programs_background" not in adata.obs
    with pytest.raises(ValueError, match="does not hold each patient's programs"):
        on.get.patient_programs(adata)

    adata.obs["programs_background"] = "the user's"
    on.tl.nmf_programs(adata, 2, n_runs=4, n_jobs=1)
    assert (adata.obs["programs_background"] == "the user's").all()
    assert "background" not in on.get.classes(adata)


def test_published_meta_programs_are_recovered_in_head_and_neck_tumours(shared_data):
    directory = shared_data / "tumour_cells"
    adata = anndata.read_h5ad(directory / "puram_hnscc.h5ad")
    lines = (directory / "gavish2023_malignant.gmt").read_text().splitlines()
    published = {line.split()[0]: set(line.split("\t")[2:]) for line in lines}
    fit_meta_programs(adata, gene_sets=directory / "gavish2023_malignant.gmt")
    overlaps = pd.DataFrame(
        [
            {name: len(genes & members) for name, members in published.items()}
            for genes in list_top_genes(adata, 50)
        ]
    )
    best_matches = overlaps.idxmax(axis=1)[overlaps.max(axis=1) >= 10]
    assert best_matches.nunique() >= 9
    table = on.get.programs(adata)
    for name in ("MP1", "MP2"):
        [index] = best_matches.index[best_matches == name]
        assert table["label"][index].startswith(f"{name} ")
        assert table["n_patients"][index] >= 9
