"""The chart of Cleave's lead over the best peer."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure


def draw_leads(leads: dict[int, dict[str, float]], path: Path) -> None:
    """`leads` has, for each number of threads, each model's speed over the best peer's."""
    names = list(next(iter(leads.values())))
    figure = Figure(figsize=(7, 1 + 0.32 * len(names)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(leads)
    for index, (threads, ratios) in enumerate(leads.items()):
        places = np.arange(len(names)) - 0.4 + (index + 0.5) * height
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(places, list(ratios.values()), height, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Cleave's speed over the fastest peer's, float32")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cleave"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
