"""The heatmap of the overlaps between the patients' programs."""

import numpy as np
import pytest

import onconmf as on
from onconmf.pl._program_overlap import spread_positions

from support.meta_programs import SHARED_PATIENT_COUNTS, copy_meta_program_fit
from support.programs import copy_program_fit


def test_heatmap_has_a_framed_block_of_overlaps_for_each_meta_program():
    adata = copy_meta_program_fit()
    ax = on.pl.program_overlap(adata, show=False)["heatmap"]
    values = np.asarray(ax.images[0].get_array())
    # Each private program is a block of its own.
    blocks = np.repeat(np.arange(9), [*SHARED_PATIENT_COUNTS, *[1] * 6])
    is_within = blocks[:, None] == blocks
    assert values[is_within].min() > 0.3 > values[~is_within].max()
    np.testing.assert_allclose(
        [frame.get_width() * len(blocks) for frame in ax.patches], SHARED_PATIENT_COUNTS
    )
    assert [text.get_text() for text in ax.texts] == [
        "0: shared0",
        "1: shared1",
        "2: shared2",
        "Not recurrent",
    ]


def test_values_are_jaccard_indices_of_the_listed_genes():
    adata = copy_meta_program_fit()
    gene_sets = [set(genes.split(", ")) for genes in on.get.patient_programs(adata, None)["top_genes"]]
    expected = [len(first & second) / len(first | second) for first in gene_sets for second in gene_sets]
    values = on.pl.program_overlap(adata, show=False)["heatmap"].images[0].get_array()
    np.testing.assert_allclose(np.sort(values.ravel()), np.sort(expected), atol=1e-6)


def test_renamed_program_stays_text():
    adata = copy_meta_program_fit()
    adata.obs["programs"] = adata.obs["programs"].cat.rename_categories({"0": r"$\bad$"})
    ax = on.pl.program_overlap(adata, show=False)["heatmap"]
    ax.figure.canvas.draw()
    assert ax.texts[0].get_text() == r"$\bad$: shared0"


def test_pooled_programs_are_refused():
    with pytest.raises(ValueError, match="nmf_meta_programs"):
        on.pl.program_overlap(copy_program_fit())


def test_crowded_labels_are_spread_and_others_stay():
    np.testing.assert_allclose(spread_positions(np.array([0, 5, 5.2, 9]), 1), [0, 4.6, 5.6, 9])
