"""Every number in a model file rests on at least three patients."""

from collections.abc import Mapping

import numpy as np
import pytest
from anndata import AnnData, read_h5ad
from mudata import MuData
from scipy import sparse

import onconmf as on
from onconmf._store import read_any_result
from onconmf.io._model_file import build_model_anndata

from support.synthetic import is_correct, make_planted_counts, make_planted_programs

pytestmark = pytest.mark.filterwarnings("ignore")

SENTINEL_GENE = "g110"
SCALE_TRANSFORMS = {
    "counts": lambda counts: counts,
    "sparse": lambda counts: counts,
    "floored": lambda counts: np.maximum(counts * 30, 20),
    "log2": lambda counts: np.log2(counts + 1),
    "centred": lambda counts: np.log2(counts + 1) - np.nanmean(np.log2(counts + 1), axis=0),
}


def collect_numbers(value, path=""):
    """Return each array of floats within the stored `value`, by path."""
    if isinstance(value, Mapping):
        return {
            entry_path: numbers
            for name, entry in value.items()
            for entry_path, numbers in collect_numbers(entry, f"{path}/{name}").items()
        }
    return {path: np.asarray(value)} if np.asarray(value).dtype.kind == "f" else {}


def build_model(data):
    return build_model_anndata(read_any_result(data, "nmf"))


def plant_sentinel(pattern, sentinel):
    """Return counts of 36 samples, in which `SENTINEL_GENE` has `sentinel` in one or two patients of class 0."""
    adata = make_planted_counts(3, 36, 120)
    adata.obs["patient"] = [f"P{index}" for index in range(36)]
    adata.obs["site"] = np.where(np.arange(36) < 18, "north", "south")
    adata.obs["age"] = np.arange(36.0) % 7
    column = adata.X[:, adata.var_names.get_loc(SENTINEL_GENE)]
    is_in_class = adata.obs["truth"].to_numpy() == 0
    rows = [0]
    match pattern:
        case "non-zero in one":
            column[:] = 0
        case "observed in two":
            column[:] = np.nan
            rows = [0, 3]
        case "non-zero in two of a class":
            column[is_in_class] = 0
            rows = [0, 3]
        case "observed in one of a class":
            column[is_in_class] = np.nan
        case "replicates":
            column[is_in_class] = 0
            rows = [0, 3, 6, 9]
            adata.obs.loc[adata.obs_names[rows], "patient"] = "P0"
    column[rows] = sentinel + np.arange(len(rows))  # Equal values would be taken for a placeholder.
    return adata


def fit_model(pattern, sentinel, scale, options):
    adata = plant_sentinel(pattern, sentinel)
    adata.X = SCALE_TRANSFORMS[scale](adata.X)
    if scale == "sparse":
        adata.X = sparse.csr_array(adata.X)
    on.tl.nmf_cluster(adata, 3, n_runs=4, n_jobs=1, patient="patient", gene_filter=None, **options)
    assert adata.obs.groupby("nmf", observed=True)["truth"].nunique().tolist() == [1, 1, 1]
    return build_model(adata)


@pytest.mark.parametrize(
    ("pattern", "scale", "options"),
    [
        ("non-zero in one", "counts", {}),
        ("non-zero in one", "centred", {}),
        ("non-zero in one", "centred", {"batch": "site"}),
        ("non-zero in one", "centred", {"solver": "kl", "negatives": "split"}),
        ("observed in two", "log2", {}),
        ("non-zero in two of a class", "sparse", {}),
        ("non-zero in two of a class", "floored", {}),
        ("non-zero in two of a class", "log2", {"solver": "kl"}),
        ("non-zero in two of a class", "counts", {"covariates": "age"}),
        ("observed in one of a class", "counts", {}),
        ("replicates", "counts", {}),
    ],
)
def test_model_does_not_depend_on_values_of_one_or_two_patients(pattern, scale, options):
    first, second = (fit_model(pattern, sentinel, scale, options) for sentinel in (200, 600))
    assert first.var_names.equals(second.var_names)
    assert set(first.var_names) | {SENTINEL_GENE} == {f"g{index}" for index in range(120)}
    is_sentinel_gene = first.var_names == SENTINEL_GENE
    second_numbers = collect_numbers(second.uns["nmf"])
    for path, expected in collect_numbers(first.uns["nmf"]).items():
        actual = second_numbers[path]
        if expected.shape[-1:] == (first.n_vars,):
            actual = actual[..., is_sentinel_gene]
            expected = expected[..., is_sentinel_gene]
        # The sentinel is one of 120 genes in its samples' size factors, and so has a small effect on everything.
        np.testing.assert_allclose(actual, expected, rtol=0.05, atol=0.01, err_msg=path)


@pytest.mark.parametrize("options", [{}, {"solver": "kl", "balance": True}])
def test_extreme_value_is_in_no_mean_norm_or_extremum(options):
    adata = plant_sentinel("outlier", 20_000)
    on.tl.nmf_cluster(adata, 3, n_runs=4, n_jobs=1, **options)
    model = build_model(adata)
    assert SENTINEL_GENE not in model.var_names
    largest_other_value = np.sort(adata.X, axis=None)[-2]
    for path, numbers in collect_numbers(model.uns["nmf"]).items():
        assert np.abs(numbers).max() <= largest_other_value, path


def test_redacted_model_classifies_by_markers_with_stray_counts():
    def simulate(seed):
        rng = np.random.default_rng(seed)
        truth = np.arange(60) % 5
        is_marker = np.arange(150) // 10 == truth[:, None]
        means = np.where(np.arange(150) < 50, np.where(is_marker, 60, 0.12), 20)
        adata = AnnData(rng.poisson(means).astype(np.float32))
        adata.obs["truth"] = truth
        return adata

    reference = on.tl.nmf_cluster(simulate(0), 5, n_runs=4, n_jobs=1, copy=True)
    assert read_any_result(reference, "nmf").model.audit.is_sensitive[:, 0, :50].any(axis=0).mean() > 0.8
    query = on.tl.nmf_project(simulate(1), build_model(reference), copy=True)
    assert is_correct(query, reference).all()
    expected_usage = on.tl.nmf_project(simulate(1), reference, copy=True).obsm["X_nmf"]
    np.testing.assert_allclose(query.obsm["X_nmf"], expected_usage, atol=0.03 * expected_usage.max())


def simulate_replicate_class(patients, noise=0.03):
    """Return log values of two classes, and of a third whose samples are replicates of `patients`."""
    rng = np.random.default_rng(0)
    labels = np.array([*patients, *range(10, 40)])
    truth = np.where(labels < 10, 2, labels % 2)
    profiles = rng.normal(0, 0.5, (40, 150))[labels] + rng.normal(0, 1, (3, 150))[truth]
    adata = AnnData(rng.normal(9, 2, 150) + profiles + rng.normal(0, noise, profiles.shape))
    adata.obs["patient"] = labels.astype(str)
    return adata


@pytest.mark.parametrize(
    ("patients", "options"),
    [
        ([0, 0, 0], {"patient": "patient"}),
        ([0, 0, 1, 1], {"patient": "patient", "solver": "kl"}),
        ([0] * 9 + [1, 2], {"patient": "patient"}),
        ([0, 0, 1, 1], {}),
        ([0] * 7, {"solver": "kl"}),
    ],
)
def test_class_of_one_or_two_patients_is_refused(patients, options, tmp_path):
    adata = simulate_replicate_class(patients)
    on.tl.nmf_cluster(adata, 3, n_runs=4, n_jobs=1, **options)
    assert len(patients) in adata.obs["nmf"].value_counts().tolist()
    with pytest.raises(ValueError, match="one or two patients"):
        on.write_model(adata, tmp_path / "model.h5ad")
    assert not list(tmp_path.iterdir())


def test_samples_without_patient_id_count_as_one_patient(tmp_path):
    adata = simulate_replicate_class([0, 1, 2])
    adata.obs.loc[adata.obs["patient"].isin(["0", "1", "2"]), "patient"] = None
    on.tl.nmf_cluster(adata, 3, n_runs=4, n_jobs=1, patient="patient")
    assert 3 in adata.obs["nmf"].value_counts().tolist()
    with pytest.raises(ValueError, match="without a value in the column"):
        on.write_model(adata, tmp_path / "model.h5ad")


def test_class_of_three_patients_is_written():
    adata = on.tl.nmf_cluster(simulate_replicate_class([0, 0, 1, 2]), 3, n_runs=4, n_jobs=1, copy=True)
    assert build_model(adata).uns["nmf"]["model"]["signature"]["sizes"].min() == 4


def test_patients_of_mudata_reach_its_data_types():
    adata = simulate_replicate_class([0, 0, 0, 1, 1, 1], noise=0.5)
    mdata = MuData({"rna": adata[:, :80].copy(), "protein": adata[:, 80:].copy()})
    mdata.obs["case"] = adata.obs["patient"]
    on.tl.nmf_cluster(mdata, 3, n_runs=4, n_jobs=1, patient="case")
    assert mdata.obs["nmf"].value_counts().min() == 6
    with pytest.raises(ValueError, match="one or two patients"):
        build_model(mdata)


def test_covariate_that_varies_in_two_patients_is_left_out():
    adata = plant_sentinel("none", 8)
    adata.obs["dose"] = [3.5, 7.25, *[0.0] * 34]
    on.tl.nmf_cluster(adata, 3, n_runs=4, n_jobs=1, covariates=["age", "dose"])
    assert read_any_result(build_model(adata), "nmf").model.correction.terms == ("age",)


def test_shift_by_an_outlier_is_refused():
    adata = plant_sentinel("none", 8)
    adata.X = SCALE_TRANSFORMS["centred"](adata.X)
    options = {"n_runs": 2, "solver": "kl", "negatives": "shift", "gene_filter": None, "copy": True}
    assert build_model(on.tl.nmf_cluster(adata, 3, **options)).n_vars == 120
    adata.X[0, 0] = -9.87
    with pytest.raises(ValueError, match="lowest value"):
        build_model(on.tl.nmf_cluster(adata, 3, **options))


@pytest.fixture(scope="module")
def sentinel_fit():
    return on.tl.nmf_cluster(plant_sentinel("non-zero in two of a class", 37), 3, n_runs=4, copy=True)


def test_model_of_backed_data_needs_no_matrix(sentinel_fit, tmp_path):
    plant_sentinel("non-zero in two of a class", 37).write_h5ad(tmp_path / "data.h5ad")
    backed = read_h5ad(tmp_path / "data.h5ad", backed="r")
    on.tl.nmf_cluster(backed, 3, n_runs=4)
    without_matrix = AnnData(obs=backed.obs, var=backed.var, uns=backed.uns, obsm=dict(backed.obsm))
    expected_numbers = collect_numbers(build_model(sentinel_fit).uns["nmf"])
    for path, numbers in collect_numbers(build_model(without_matrix).uns["nmf"]).items():
        np.testing.assert_allclose(numbers, expected_numbers[path], rtol=1e-3, atol=1e-5, err_msg=path)


def test_result_without_audit_is_audited_from_its_matrix_or_refused(sentinel_fit):
    adata = sentinel_fit.copy()
    del adata.uns["nmf"]["model"]["audit"]
    assert set(adata.var_names) - set(build_model(adata).var_names) == {SENTINEL_GENE}
    adata.X[:, 0] = 0
    assert "g0" not in build_model(adata).var_names
    with pytest.raises(ValueError, match="samples or genes were added or removed"):
        build_model(adata[:30].copy())
    adata.X = np.log1p(adata.X)
    with pytest.raises(ValueError, match="values have changed"):
        build_model(adata)
    adata.X = None
    with pytest.raises(ValueError, match="matrix is not in the object"):
        build_model(adata)


def test_programs_omit_genes_of_two_patients():
    cells = make_planted_programs(n_types=2, n_cells=400, n_genes=200)
    cells.obs["patient"] = (np.arange(400) % 5).astype(str)
    gene = cells.var_names[cells.varm["truth"][:, 0].argmax()]
    cells.X[np.arange(400) % 5 > 1, cells.var_names.get_loc(gene)] = 0
    on.tl.nmf_programs(cells, 3, n_runs=4, n_jobs=1, patient="patient")
    assert cells.var.loc[gene, "programs_used"]
    assert gene in cells.uns["programs"]["top_genes"].to_numpy()
    model = build_model(cells)
    assert gene not in model.var_names
    assert gene not in model.uns["programs"]["top_genes"].to_numpy()
    usage = on.tl.nmf_project(cells, model, key_added="again", copy=True).obsm["X_again"]
    assert np.abs(usage - cells.obsm["X_programs"]).mean() < 0.02


def test_model_file_has_no_report(sentinel_fit, tmp_path):
    with pytest.raises(ValueError, match="no report"):
        on.report.write(build_model(sentinel_fit), tmp_path / "report.html")
