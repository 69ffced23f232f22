"""A model's curves, as one picture for the report to embed."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

STYLES = ("o-", "s--", "^:", "v-.", "d-", "x--")
"""Colour is not the only thing that tells lines apart."""


def curves(model: dict[str, Any]) -> bytes:
    """ROC, calibration and, for a network, learning curves, as SVG."""
    learning = model.get("learning_curves")
    figure = Figure((13 if learning else 6.5, 3.2))
    figure.subplots_adjust(left=0.05 if learning else 0.1, right=0.99, top=0.91, bottom=0.15, wspace=0.3)
    panels = figure.subplots(1, 4 if learning else 2)
    axes = {
        "roc": ("ROC", "False positive rate", "Sensitivity"),
        "calibration": ("Calibration", "Predicted", "Observed"),
    }
    for panel, (key, (title, x, y)) in zip(panels, axes.items(), strict=False):
        panel.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        for i, (protocol, figures) in enumerate(model["protocols"].items()):
            if figures[key]:
                panel.plot(
                    *zip(*figures[key], strict=True),
                    STYLES[i % len(STYLES)],
                    markersize=2.5,
                    color=f"C{i}",
                    label=protocol,
                )
        panel.set(title=title, xlabel=x, ylabel=y)
    for panel, measure in zip(panels[2:], ("loss", "accuracy"), strict=False):
        for i, (protocol, history) in enumerate(sorted((learning or {}).items())):
            for name, style, part in ((measure, ".-", "training"), (f"val_{measure}", ".--", "validation")):
                values = history[name]
                panel.plot(
                    range(1, len(values) + 1), values, style, markersize=2, color=f"C{i}", label=f"{protocol}, {part}"
                )
        panel.set(title=measure.capitalize(), xlabel="Epoch")
    for panel in panels:
        if panel.get_legend_handles_labels()[0]:
            panel.legend(fontsize=7, frameon=False)
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "groundglass"}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
