"""Meta-programs: recovery of planted and of published ones beside the usual workflows, speed, and memory.

python benchmarks/meta_programs.py [PART ...]

The parts are planted, peers, real, speed and scale. Set KALEIDOCELL_PYTHON to include kaleidocell.
"""

import logging
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import anndata
import h5py
import meta_program_peers
import numpy as np
import pandas as pd
import peers
import planted_tumours
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import onconmf as on

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "tumour_cells"
FIRST_SEED = 1000
"""The thresholds were chosen on lower seeds."""
MIN_PUBLISHED_OVERLAP = 10
MIN_PLANTED_OVERLAP = 20
ORDERS = ("sorted", "shuffled")
"""Of the cells in a file: by patient, or at random."""


def find_meta_programs(adata, **options):
    """Return the columns of the top 50 genes of each meta-program of `adata`."""
    on.tl.nmf_meta_programs(adata, "patient", **options)
    return list(np.argsort(-adata.varm["programs"], axis=0)[:50].T)


def match_planted_programs(adata, top_genes):
    """Return the indices of the found and of the planted programs that match one to one."""
    is_marker = adata.varm["effects"] > 0
    overlaps = np.array([is_marker[genes].sum(axis=0) for genes in top_genes]).reshape(-1, is_marker.shape[1])
    found, planted = linear_sum_assignment(overlaps, maximize=True)
    is_match = overlaps[found, planted] >= MIN_PLANTED_OVERLAP
    return found[is_match], planted[is_match]


def count_programs(adata, top_genes):
    """Return the numbers of planted, found and matched programs."""
    n_planted = adata.varm["effects"].shape[1]
    n_matched = len(match_planted_programs(adata, top_genes)[0]) if n_planted else 0
    return n_planted, len(top_genes), n_matched


def print_accuracy(method, counts):
    """Print a line for the results of `count_programs` in cohorts with and without shared programs."""
    planted, found, matched = np.array(counts).T
    is_shared = planted > 0
    print(
        f"{method}: right number in {np.sum((found == planted)[is_shared])} of {is_shared.sum()}, "
        f"{matched.sum()} of {planted.sum()} programs recovered, {(found - matched)[is_shared].sum()} surplus; "
        f"with nothing shared, none in {np.sum(found[~is_shared] == 0)} of {np.sum(~is_shared)}",
        flush=True,
    )


def simulate_cohorts(n_shared_cohorts, n_null_cohorts):
    for index in range(n_shared_cohorts):
        yield planted_tumours.simulate_cohort(FIRST_SEED + index)
    for index in range(n_null_cohorts):
        yield planted_tumours.simulate_cohort(2 * FIRST_SEED + index, n_shared=0)


def report_planted():
    """Print the accuracy of the number of programs, of their patients and of their usage."""
    counts = []
    correlations = []
    confusion = np.zeros((2, 2), int)
    for adata in simulate_cohorts(50, 40):
        top_genes = find_meta_programs(adata)
        counts.append(count_programs(adata, top_genes))
        if not counts[-1][-1]:
            continue
        for found, planted in zip(*match_planted_programs(adata, top_genes), strict=True):
            usage = adata.obsm["X_programs"][:, found]
            correlations.append(np.corrcoef(usage, adata.obsm["activities"][:, planted])[0, 1])
            has_program = adata.uns["programs"]["has_program"].iloc[:, found].to_numpy(int)
            np.add.at(confusion, (adata.uns["has_program"][:, planted].astype(int), has_program), 1)
    print_accuracy("onconmf", counts)
    print(
        f"Patients: {confusion[1, 1]} of {confusion[1].sum()} found, {confusion[0, 1]} of {confusion[0].sum()} false"
    )
    print(f"Correlation of the usage: median {np.median(correlations):.2f}, lowest {min(correlations):.2f}")


def run_peers(logs, patients):
    """Yield the name of each peer, and the top genes of its meta-programs."""
    top_genes = meta_program_peers.fit_rcppml(logs, patients)[1]
    yield "RcppML and the published rules", meta_program_peers.apply_published_rules(top_genes)
    if meta_program_peers.KALEIDOCELL_PYTHON:
        yield "kaleidocell", meta_program_peers.run_kaleidocell(logs, patients)


def report_peers():
    """Print the accuracy of each method on cohorts of 8 to 19 tumours, which the peers finish in minutes."""
    counts_by_method = {}
    for index in range(16):
        sizes = {"n_tumours": 8 + index % 12, "n_genes": (1500, 3000)[index % 2], "median_cells": 200}
        adata = planted_tumours.simulate_cohort(
            3 * FIRST_SEED + index, n_shared=None if index < 12 else 0, **sizes
        )
        logs = meta_program_peers.normalize_counts(adata.X)
        results = [("onconmf", find_meta_programs(adata)), *run_peers(logs, adata.obs["patient"].to_numpy())]
        for method, top_genes in results:
            counts_by_method.setdefault(method, []).append(count_programs(adata, top_genes))
    for method, counts in counts_by_method.items():
        print_accuracy(method, counts)


def match_published_programs(adata, top_genes):
    """Return the number, such as "MP5", of each meta-program of Gavish et al. that is the best match of one of ours."""
    lines = (DATA_DIRECTORY / "gavish2023_malignant.gmt").read_text().splitlines()
    gene_sets = {line.split()[0]: set(line.split("\t")[2:]) for line in lines}
    names = set()
    for genes in top_genes:
        overlaps = {name: len(members & set(adata.var_names[genes])) for name, members in gene_sets.items()}
        best_name = max(overlaps, key=overlaps.get)
        names |= {best_name} if overlaps[best_name] >= MIN_PUBLISHED_OVERLAP else set()
    return sorted(names, key=lambda name: int(name[2:]))


def shuffle_genes(adata, rng):
    """Return `adata` with each patient's genes permuted among 100 of similar expression, so that nothing is shared."""
    blocks = np.array_split(np.argsort(np.asarray(adata.X.sum(axis=0)).ravel()), adata.n_vars // 100)
    tumours = []
    for patient in adata.obs["patient"].unique():
        columns = np.empty(adata.n_vars, int)
        for block in blocks:
            columns[block] = rng.permutation(block)
        tumours.append(adata[adata.obs["patient"] == patient].copy())
        tumours[-1].X = tumours[-1].X[:, columns]
    return anndata.concat(tumours)


def report_real():
    """Print the published meta-programs that each method recovers in the head and neck tumours of Puram et al."""
    adata = anndata.read_h5ad(DATA_DIRECTORY / "puram_hnscc.h5ad")
    results = [
        (f"onconmf, seed {seed}", find_meta_programs(adata, rng=seed)) for seed in (0, *range(100, 109))
    ]
    for method, top_genes in [*results, *run_peers(adata.X, adata.obs["patient"].to_numpy())]:
        names = match_published_programs(adata, top_genes)
        print(
            f"{method}: {len(top_genes)} meta-programs, {len(names)} of Gavish: {' '.join(names)}", flush=True
        )
    counts = [
        len(find_meta_programs(shuffle_genes(adata, np.random.default_rng(seed)))) for seed in range(10)
    ]
    print(f"With each patient's genes permuted: {counts} meta-programs")


def report_speed():
    """Print our whole call beside RcppML's fits alone, on the 7,000 genes of Gavish et al. and GeneNMF's 2,000."""
    puram = anndata.read_h5ad(DATA_DIRECTORY / "puram_hnscc.h5ad")
    droplets = planted_tumours.simulate_cohort(
        FIRST_SEED, n_tumours=8, n_genes=10_000, median_cells=1000, depth=4000
    )
    for name, adata, logs in [
        ("Puram et al.", puram, puram.X),
        ("Simulated droplets", droplets, meta_program_peers.normalize_counts(droplets.X)),
    ]:
        seconds = peers.measure_min_seconds(partial(on.tl.nmf_meta_programs, adata, "patient"))
        print(f"{name}, {adata.n_obs:,} × {adata.n_vars:,}: {seconds:.1f} s")
        for gene_count in (7000, 2000):
            fit_peer = partial(
                meta_program_peers.fit_rcppml, logs, adata.obs["patient"].to_numpy(), gene_count
            )
            peer_seconds = min(fit_peer(thread_count)[0] for thread_count in (1, peers.CORE_COUNT))
            print(
                f"  RcppML, {gene_count:,} genes: {peer_seconds:.1f} s, {peer_seconds / seconds:.1f}×",
                flush=True,
            )


def write_tumours(directory, n_tumours):
    """Write tumours of 5,000 cells in 4,000 genes, as a file for each of `ORDERS`."""
    rng = np.random.default_rng(FIRST_SEED)
    design = planted_tumours.draw_design(rng, 8, int(n_tumours), 4000, depth=1200)
    design.cell_counts[:] = 5000
    counts = sparse.vstack(
        [planted_tumours.simulate_tumour(design, index, rng)[0] for index in range(int(n_tumours))],
        format="csr",
    )
    patients = np.repeat(np.arange(int(n_tumours)), design.cell_counts)
    for order, rows in zip(ORDERS, [slice(None), rng.permutation(len(patients))], strict=True):
        obs = pd.DataFrame({"patient": pd.Categorical(patients[rows])}).rename(index=str)
        anndata.AnnData(counts[rows], obs).write_h5ad(Path(directory, f"{order}.h5ad"))


def fit_tumours(path):
    adata = anndata.read_h5ad(path, backed="r")
    with h5py.File(path) as file:
        n_entries = len(file["X/data"])
    start_time = time.perf_counter()
    n_programs = len(find_meta_programs(adata))
    seconds = time.perf_counter() - start_time
    print(
        f"{adata.n_obs:,} cells, {n_entries / 1e6:.0f} million non-zero values: {seconds:.0f} s, "
        f"peak {peers.read_peak_memory_bytes() / 1e9:.2f} GB for the whole process, {n_programs} of 8 meta-programs",
        flush=True,
    )


def report_scale():
    """Print the time and the memory of fits from disk, each in a process of its own."""
    with tempfile.TemporaryDirectory() as directory:
        for n_tumours in (25, 200):
            subprocess.run([sys.executable, __file__, "--write", directory, str(n_tumours)], check=True)
            for order in ORDERS:
                print(f"{n_tumours} tumours, {order}: ", end="", flush=True)
                subprocess.run(
                    [sys.executable, __file__, "--fit", Path(directory, f"{order}.h5ad")], check=True
                )


PARTS = {
    "planted": report_planted,
    "peers": report_peers,
    "real": report_real,
    "speed": report_speed,
    "scale": report_scale,
}
SUBPROCESS_TASKS = {"--write": write_tumours, "--fit": fit_tumours}

if __name__ == "__main__":
    logging.getLogger("onconmf").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    arguments = sys.argv[1:] or list(PARTS)
    if arguments[0] in SUBPROCESS_TASKS:
        SUBPROCESS_TASKS[arguments[0]](*arguments[1:])
    else:
        for part in arguments:
            PARTS[part]()
