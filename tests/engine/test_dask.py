"""Fits on a Dask cluster, and of Dask arrays."""

import os
import signal
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse

from onconmf import tl
from onconmf._engine.progress import ProgressBar

from support.meta_programs import copy_meta_program_fit, simulate_tumours
from support.synthetic import assert_same_result, copy_with_values, count_correct, make_planted_counts

SHORT_RUNS = {"n_runs": 4, "max_iter": 15, "stop": None, "dtype": "float64"}
SKIP_REASON = "the extra `dask` is not installed"


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed", reason=SKIP_REASON)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def in_memory_result():
    return tl.nmf_cluster(make_planted_counts(), 3, copy=True, **SHORT_RUNS)


def make_dask_counts(layout):
    """Return the planted counts as a Dask array with chunks of 17 rows, each converted by `layout`."""
    dask_array = pytest.importorskip("dask.array", reason=SKIP_REASON)
    adata = make_planted_counts()
    values = dask_array.from_array(adata.X, chunks=(17, -1))
    return copy_with_values(adata, values.map_blocks(layout, meta=layout(np.empty((0, 0), np.float32))))


def test_cluster_result_equals_local_result_and_data_are_scattered_once(client, monkeypatch):
    scatter_spy = Mock(wraps=client.scatter)
    monkeypatch.setattr(client, "scatter", scatter_spy)
    options = {"ranks": [2, 3, 4], "n_runs": 6, "copy": True}
    actual = tl.nmf_cluster(make_planted_counts(), client=client, **options)
    expected = tl.nmf_cluster(make_planted_counts(), **options)
    assert_same_result(actual, expected)
    assert actual.uns["nmf_rank"]["table"].equals(expected.uns["nmf_rank"]["table"])
    assert scatter_spy.call_count == 1


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("uses_cluster", [False, True])
def test_dask_array_is_factorised_without_computing_it(
    client, in_memory_result, layout, uses_cluster, monkeypatch
):
    adata = make_dask_counts(layout)
    monkeypatch.setattr(type(adata.X), "compute", None)
    tl.nmf_cluster(adata, 3, client=client if uses_cluster else None, **SHORT_RUNS)
    assert_same_result(adata, in_memory_result, 1e-9)


@pytest.mark.parametrize(("is_dask_array", "max_iter", "kill_count"), [(True, 25, 1), (False, 1500, 2)])
def test_fit_survives_loss_of_one_or_all_workers(client, monkeypatch, is_dask_array, max_iter, kill_count):
    options = SHORT_RUNS | {"max_iter": max_iter, "ranks": [3, 4]}
    expected = tl.nmf_cluster(make_planted_counts(), copy=True, **options)

    client.wait_for_workers(2, timeout=120)
    worker_pids = list(client.run(os.getpid).values())
    pids_to_kill = worker_pids[:kill_count]
    original_update = ProgressBar.update

    def update_after_killing_worker(progress_bar, n_runs):
        while n_runs and pids_to_kill:
            os.kill(pids_to_kill.pop(), signal.SIGKILL)
        original_update(progress_bar, n_runs)

    monkeypatch.setattr(ProgressBar, "update", update_after_killing_worker)
    adata = make_dask_counts(np.asarray) if is_dask_array else make_planted_counts()
    tl.nmf_cluster(adata, client=client, **options)

    assert not pids_to_kill, "No worker was killed."
    assert_same_result(adata, expected, 1e-9)
    assert count_correct(adata) == adata.n_obs


@pytest.mark.parametrize("is_dask_array", [False, True])
def test_meta_programs_on_a_cluster_equal_local_ones(client, is_dask_array):
    adata = simulate_tumours()
    if is_dask_array:
        dask_array = pytest.importorskip("dask.array", reason=SKIP_REASON)
        adata.X = dask_array.from_array(adata.X.toarray(), chunks=(170, -1)).map_blocks(sparse.csr_matrix)
    tl.nmf_meta_programs(adata, "patient", client=client)
    expected = copy_meta_program_fit()
    np.testing.assert_allclose(adata.obsm["X_programs"], expected.obsm["X_programs"], atol=1e-5)
    np.testing.assert_allclose(adata.varm["programs"], expected.varm["programs"], atol=1e-5)
