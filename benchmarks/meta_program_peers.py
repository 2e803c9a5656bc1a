"""The usual ways to find meta-programs. Each returns the top genes of its meta-programs, as columns of the matrix."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import peers
from scipy import sparse

RANKS = range(4, 10)
TOP_GENE_COUNT = 50
MIN_OVERLAP_WITHIN = 35
MIN_OVERLAP_BETWEEN = 10
MIN_TUMOURS = 3
"""Gavish et al. ask for more than five programs in a group. That would lose every program of three tumours."""
KALEIDOCELL_PYTHON = os.environ.get("KALEIDOCELL_PYTHON")
"""The interpreter of an environment with kaleidocell and pandas 2. Its version 0.1.2 fails with pandas 3."""
KALEIDOCELL_SCRIPT = f"""
import json, anndata, kaleidocell, numpy, scipy.sparse
adata = anndata.AnnData(scipy.sparse.load_npz("logs.npz"), obs={{"donor_id": numpy.load("patients.npy")}})
programs, _ = kaleidocell.multi_sample_nmf(adata, show_progress=False, verbose=False)
weights = kaleidocell.derive_nmf_metaprograms(programs, verbose=False)["mp_dict"].values()
with open("result.json", "w") as file:
    json.dump([genes.nlargest({TOP_GENE_COUNT}).index.astype(int).tolist() for genes in weights], file)
"""


def normalize_counts(counts):
    """Return log2(CPM / 10 + 1) of the sparse `counts`, as Gavish et al. (2023) do."""
    logs = sparse.csr_matrix(counts.multiply(1e5 / np.maximum(counts.sum(axis=1), 1)))
    logs.data = np.log2(logs.data + 1)
    return logs


def fit_rcppml(logs, patients, gene_count=7000, thread_count=1):
    """Fit each tumour at all `RANKS`, with `thread_count` threads for each, and as many at a time as fill the cores.

    As in Gavish et al., the input is the positive part of the centred `logs` of the most expressed genes. Return the
    seconds of the fits alone, and each program's top genes, shape (n_tumours, sum(RANKS), TOP_GENE_COUNT).
    """
    genes = np.argsort(-np.asarray(logs.expm1().sum(axis=0)).ravel(), kind="stable")[:gene_count]
    tumours = []
    for patient in np.unique(patients):
        values = logs[patients == patient][:, genes].toarray()
        tumours.append(sparse.csr_matrix(np.maximum(values - values.mean(axis=0), 0)))
    script = f"""
    library(Matrix)
    sizes <- c({", ".join(str(values.shape[0]) for values in tumours)})
    tumours <- lapply(split(seq_len(ncol(x)), rep(seq_along(sizes), sizes)), function(cells) x[, cells])
    RcppML::setRcppMLthreads({thread_count})
    fitTumour <- function(values) lapply({RANKS[0]}:{RANKS[-1]}, function(k) {{
      apply(-RcppML::nmf(values, k, verbose = FALSE, seed = 1)$w, 2, order)[1:{TOP_GENE_COUNT}, ]
    }})
    timing <- system.time(
      top <- parallel::mclapply(tumours, fitTumour, mc.cores = coreCount / {thread_count}, mc.preschedule = FALSE)
    )
    writeResult(timing[["elapsed"]], unlist(top) - 1)"""
    seconds, *top_genes = peers.run_r_script(script, sparse.vstack(tumours, format="csr"))
    return seconds, genes[np.array(top_genes, int)].reshape(len(tumours), -1, TOP_GENE_COUNT)


def select_robust_programs(top_genes):
    """Return the tumour and the gene set of each program that passes the three filters of Gavish et al."""
    programs = [(tumour, set(genes)) for tumour, lists in enumerate(top_genes) for genes in lists]
    tumours = np.array([tumour for tumour, _ in programs])
    indicators = np.zeros((len(programs), top_genes.max() + 1), np.float32)
    np.put_along_axis(indicators, top_genes.reshape(len(programs), -1), 1, axis=1)
    overlaps = indicators @ indicators.T
    np.fill_diagonal(overlaps, 0)
    is_same_tumour = tumours[:, None] == tumours
    is_repeated = (overlaps * is_same_tumour).max(axis=1) >= MIN_OVERLAP_WITHIN
    best_between = (overlaps * ~is_same_tumour * is_repeated).max(axis=1)
    kept = []
    for index in np.argsort(-best_between, kind="stable"):
        is_new = not np.any(overlaps[index, kept] * is_same_tumour[index, kept] > MIN_OVERLAP_BETWEEN)
        if is_repeated[index] and best_between[index] >= MIN_OVERLAP_BETWEEN and is_new:
            kept.append(index)
    return [programs[index] for index in kept]


def apply_published_rules(top_genes):
    """Return the meta-programs of the result of `fit_rcppml`, which are grown greedily from founders."""
    remaining = select_robust_programs(top_genes)
    meta_programs = []
    while remaining:
        partner_counts = [
            sum(len(genes & other) >= MIN_OVERLAP_BETWEEN for _, other in remaining) for _, genes in remaining
        ]
        members = [remaining.pop(int(np.argmax(partner_counts)))]
        while True:
            frequencies = Counter(gene for _, genes in members for gene in sorted(genes))
            consensus = {gene for gene, _ in frequencies.most_common(TOP_GENE_COUNT)}
            overlaps = [len(consensus & genes) for _, genes in remaining]
            if max(overlaps, default=0) < MIN_OVERLAP_BETWEEN:
                break
            members.append(remaining.pop(int(np.argmax(overlaps))))
        if len({tumour for tumour, _ in members}) >= MIN_TUMOURS:
            meta_programs.append(sorted(consensus))
    return meta_programs


def run_kaleidocell(logs, patients):
    """Return the meta-programs of kaleidocell with its defaults, which choose their number by the silhouette."""
    with tempfile.TemporaryDirectory() as directory:
        sparse.save_npz(Path(directory, "logs.npz"), logs, compressed=False)
        np.save(Path(directory, "patients.npy"), patients.astype(str))
        command = [KALEIDOCELL_PYTHON, "-I", "-c", KALEIDOCELL_SCRIPT]
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(directory, "result.json").read_text())
