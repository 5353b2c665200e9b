"""The peers' times as multiples of letrec's, in colours that suit a light page and a dark one."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator

_INK = "#7d8590"
_MARKS = {
    "C": ("o", "#2f81f7"),
    "C by level": ("D", "#1b9aaa"),
    "JAX": ("s", "#d9730d"),
    "PyTorch": ("^", "#db4b6b"),
    "Numba": ("v", "#2da44e"),
    "CPython": ("X", "#a371f7"),
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "letrec",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


def draw(panels: Mapping[str, Mapping[str, Mapping[str, float]]], path: Path) -> None:
    """`panels` holds times by title, program and peer."""
    heights = [len(times) + 1 for times in panels.values()]
    with plt.rc_context(_STYLE):
        figure, grid = plt.subplots(
            len(panels),
            sharex=True,
            squeeze=False,
            height_ratios=heights,
            figsize=(7.2, 1.2 + 0.21 * sum(heights)),
            layout="constrained",
        )
        legend = {}
        for axes, (title, times) in zip(grid.flat, panels.items(), strict=True):
            for peer, (marker, colour) in _MARKS.items():
                rows = enumerate(times.values())
                if points := [(t[peer] / t["letrec"], y) for y, t in rows if peer in t]:
                    xs, ys = zip(*points, strict=True)
                    (legend[peer],) = axes.plot(xs, ys, marker, color=colour, alpha=0.9)
            axes.axvline(1, color=_INK, zorder=1)
            axes.set(xscale="log", ylim=(len(times) - 0.5, -0.5), frame_on=False)
            axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
            axes.set_yticks(range(len(times)), list(times))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.tick_params(length=0)
            axes.grid(color=_INK, alpha=0.2)
        axes.set_xlabel("Time as a multiple of letrec's. Left of the line, letrec loses.")
        handles = {peer: legend[peer] for peer in _MARKS if peer in legend}
        figure.legend(
            handles.values(), handles, loc="outside upper center", ncols=len(_MARKS), frameon=False
        )
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
