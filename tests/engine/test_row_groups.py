"""Tasks on groups of rows, and the slicing of CSR matrices."""

import anndata
import numpy as np
import pytest
from scipy import sparse

from onconmf._engine import row_groups
from onconmf._engine.matrix import as_source, local
from onconmf._engine.matrix.row_subset import RowSubsetSource
from onconmf._engine.matrix.slicing import select_columns, view_rows
from onconmf._preprocessing.chunks import to_dense


def draw_matrix(rng, shape=(800, 30)):
    return sparse.random_array(shape, density=0.3, format="csr", dtype=np.float32, rng=rng)


def return_rows(rows, report_progress):
    return to_dense(rows)


@pytest.mark.parametrize("layout", [sparse.csr_array, to_dense])
@pytest.mark.parametrize("storage", ["memory", "disk", "subset", "dask"])
def test_each_task_gets_the_rows_of_its_group(layout, storage, monkeypatch, tmp_path):
    monkeypatch.setattr(local, "_BLOCK_ENTRIES", 500)
    # About a tenth of the rows on disk wait in memory, and the others in the temporary file.
    monkeypatch.setattr(row_groups, "_MAX_BUFFER_BYTES", 6000)
    rng = np.random.default_rng(0)
    matrix = draw_matrix(rng)
    values = matrix.toarray()
    array = layout(matrix)
    if storage == "disk":
        anndata.AnnData(array).write_h5ad(tmp_path / "values.h5ad")
        array = anndata.read_h5ad(tmp_path / "values.h5ad", backed="r").X
    elif storage == "dask":
        array = pytest.importorskip("dask.array").from_array(values, chunks=(70, -1))
    source = as_source(array, n_threads=2)
    if storage == "subset":
        source = RowSubsetSource(source, np.arange(300, 800))
        values = values[300:]
    assert len(source.bounds) > 4
    labels = np.concatenate([np.full(40, 5), rng.integers(-1, 5, len(values) - 40)])
    groups = [np.flatnonzero(labels == label) for label in range(6)]

    results = list(row_groups.map_row_groups(source, lambda chunk: 2 * chunk, groups, [return_rows] * 6, 2))
    assert [index for index, _ in results] == np.argsort([rows[-1] for rows in groups]).tolist()
    for index, rows in results:
        np.testing.assert_array_equal(rows, 2 * values[groups[index]])


def test_error_of_a_task_reaches_the_caller():
    def raise_error(rows, report_progress):
        raise ZeroDivisionError

    source = as_source(np.ones((4, 2)))
    with pytest.raises(ZeroDivisionError):
        list(row_groups.map_row_groups(source, np.asarray, [np.arange(2)], [raise_error], 2))


@pytest.mark.parametrize("seed", range(5))
def test_slices_equal_those_of_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix = draw_matrix(rng, (40, 30))
    rows = view_rows(matrix, seed, 40 - 2 * seed)
    assert np.shares_memory(rows.data, matrix.data)
    unique_columns = rng.permutation(30)[: 5 * seed]
    for columns in (unique_columns, np.sort(unique_columns), rng.integers(30, size=40)):
        selected = select_columns(rows, columns)
        selected.check_format()
        np.testing.assert_array_equal(selected.toarray(), matrix.toarray()[seed : 40 - 2 * seed, columns])
    indices = select_columns(rows, unique_columns)
    assert all(np.all(np.diff(indices[[row]].indices) > 0) for row in range(rows.shape[0]))
