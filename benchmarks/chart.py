"""Draws the README's chart from the tables in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = {
    "Skip-gram, negative sampling": "Skip-gram, negative sampling (gensim)",
    "CBOW, negative sampling": "CBOW, negative sampling (gensim)",
    "Skip-gram, hierarchical softmax": "Skip-gram, hierarchical softmax (gensim)",
    "CBOW, hierarchical softmax": "CBOW, hierarchical softmax (gensim)",
    "File to vocabulary": "File to vocabulary (gensim)",
    "Counts and PPMI, beside hyperhyper": "Counts and PPMI (hyperhyper)",
    "SVD of size 300, beside `svds`": "SVD of size 300 (SciPy)",
}

text = (DOCS / "benchmarks.md").read_text()
ratios = [float(re.search(rf"^\| {re.escape(name)} \|.*?([\d.]+)x \(", text, re.MULTILINE)[1]) for name in SHOWN]
figure, axes = pyplot.subplots(figsize=(8, 2.9), dpi=130, layout="constrained")
axes.bar_label(axes.barh(list(SHOWN.values()), ratios, color="#0072b2"), fmt="%.1fx", padding=3)
axes.invert_yaxis()
axes.margins(x=0.1)
axes.set(xticks=[], title="Times as fast as the peer, on two threads")
axes.tick_params(left=False)
axes.spines[:].set_visible(False)
figure.savefig(DOCS / "speed.png")
