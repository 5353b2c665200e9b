"""The figures of `speed.py` as sections of Markdown, with the verdicts that follow from them."""

import os
import platform
from importlib.metadata import version
from importlib.util import find_spec

import llvmlite.binding as llvm
from harness import figure, table, wrapped
from peers import PEERS

Figures = dict[str, dict[str, float]]
"""By program and peer."""
Results = dict[tuple[str, int], Figures]
"""By what was measured, which is "gradient", "value" or "memory", and by the work."""

_TIE = 1.05
_LINEAR = 1.15
"""Growth past this multiple of the work's is more than noise."""
_RESOLUTION = 0.5
"""Megabytes. The kernel counts pages in batches, and allocators take them in chunks."""


def sections(results: Results, more: int) -> dict[str, str]:
    found = {}
    for work in sorted({1, more}):
        for task in ("gradient", "value"):
            if times := results.get((task, work)):
                found[task if work == 1 else f"{task}-more"] = (
                    f"{_times(times)}\n\n{_losses(times)}"
                )
    if ("memory", 1) in results:
        found["memory"] = _memory([results["memory", work] for work in sorted({1, more})])
    if more > 1:
        found["growth"] = _growth(results, more)
    return found | {"software": _software()}


def _present(figures: Figures) -> list[str]:
    return [peer for peer in PEERS if any(peer in row for row in figures.values())]


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _times(times: Figures) -> str:
    present = _present(times)

    def cell(row: dict[str, float], peer: str) -> str:
        text = figure(row.get(peer))
        return f"**{text}**" if row.get(peer) == min(row.values()) else text

    rows = ([f"`{name}`", *(cell(row, peer) for peer in present)] for name, row in times.items())
    return table(["Program, ms", *present], rows)


def _losses(times: Figures) -> str:
    lines = []
    for peer in _present(times):
        ratios = {name: row["letrec"] / row[peer] for name, row in times.items() if peer in row}
        if lost := [f"`{name}` {ratio:.2f}x" for name, ratio in ratios.items() if ratio > _TIE]:
            lines.append(wrapped(f"- letrec is slower than {peer} on {', '.join(lost)}.", "  "))
    return "\n".join(lines) or "letrec is slower than none of these."


def _megabytes(amount: float) -> str:
    return f"{amount:.1f}" if amount >= _RESOLUTION else f"<{_RESOLUTION}"


def _memory(runs: list[Figures]) -> str:
    present = _present(runs[0])

    def cell(name: str, peer: str) -> str:
        return " / ".join(_megabytes(run[name][peer]) for run in runs if peer in run[name])

    rows = ([f"`{name}`", *(cell(name, peer) for peer in present)] for name in runs[0])
    text = table(["Program, MB", *present], rows)
    if "PyTorch" in runs[0].get("tree_lstm", ()):
        ratios = (run["tree_lstm"]["letrec"] / run["tree_lstm"]["PyTorch"] for run in runs)
        multiples = " / ".join(f"{ratio:.2f}x" for ratio in ratios)
        text += f"\n\nThe Tree-LSTM's peak in letrec is {multiples} that of batched PyTorch."
    return text


def _growth(results: Results, more: int) -> str:
    def growth(task: str, name: str, peer: str) -> float | None:
        before, after = (results.get((task, n), {}).get(name, {}).get(peer) for n in (1, more))
        if before is None or after is None or (task == "memory" and before < 2 * _RESOLUTION):
            return None
        return after / before

    columns = {
        "Gradient's time": ("gradient", "letrec"),
        "Value's time": ("value", "letrec"),
        "Memory": ("memory", "letrec"),
        "C's gradient": ("gradient", "C"),
        "C's value": ("value", "C"),
    }
    names = list(results["value", 1])
    cells = {head: [growth(task, n, peer) for n in names] for head, (task, peer) in columns.items()}
    cells = {head: column for head, column in cells.items() if any(column)}
    lines = []
    for head, column in cells.items():
        faster = [n for n, x in zip(names, column, strict=True) if x and x > _LINEAR * more]
        if faster and columns[head][1] == "letrec":
            line = f"- {head} grows more than {_LINEAR * more:g} times on {_listed(faster)}."
            lines.append(wrapped(line, "  "))
    rows = (
        [f"`{name}`", *(f"{x:.1f}x" if x else "" for x in row)]
        for name, *row in zip(names, *cells.values(), strict=True)
    )
    verdict = "\n".join(lines) or f"Nothing of letrec's grows more than {_LINEAR * more:g} times."
    return f"{table(['Program', *cells], rows)}\n\n{verdict}"


def _software() -> str:
    packages = ("numpy", "scipy", "llvmlite", "jax", "torch", "numba")
    versions = ", ".join(f"{name} {version(name)}" for name in packages if find_spec(name))
    system = f"{platform.system()} on {os.cpu_count()} cores of {llvm.get_host_cpu_name()}"
    system += f" ({platform.machine()})"
    return wrapped(f"{system}, CPython {platform.python_version()}, {versions}.")
