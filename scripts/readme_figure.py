"""Draws the README's picture: python scripts/readme_figure.py"""

from pathlib import Path

import onconmf as on

adata = on.datasets.leukemia()
on.tl.nmf_cluster(adata, 3)
figure = on.pl.consensus(adata, color="subtype", show=False)["heatmap"].figure
figure.savefig(Path(__file__).parents[1] / "docs" / "_static" / "leukemia.png", dpi=130)
