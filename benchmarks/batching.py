"""Time automatic batching against `jit(..., batch=False)`, after checking both against CPython.

A time is for the value and the gradient, or for the value where there is no gradient.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import harness  # before NumPy

# isort: split
import batching_models as models
from checks import leaves, require_close, require_slope
from harness import figure
from peers.as_written import source

import letrec

_SIZES = list(range(8, 33))

# By the name of a group and then of a row: a loss, and what makes its arguments.
CASES: dict[str, dict[str, tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]]] = {
    "models": {
        "Child-sum GRU, 25 trees of 8 to 32 nodes": (
            models.tree_gru,
            partial(models.forest, 150, _SIZES),
        ),
        "LSTM tagger, 25 sentences of 8 to 32 words": (
            models.lstm_tagger,
            partial(models.sentences, 150, _SIZES),
        ),
        "Message passing, a DAG of 500 nodes": (
            models.dag_messages,
            partial(models.graph, 150, 500),
        ),
        "The same at hidden size 300": (models.dag_messages, partial(models.graph, 300, 500)),
    },
    "small": {
        "LSTM, one sentence of 8 words, hidden size 16": (
            models.lstm_tagger,
            partial(models.sentences, 16, [8]),
        ),
        "LSTM, one sentence of 200 words": (
            models.lstm_tagger,
            partial(models.sentences, 150, [200]),
        ),
        "GRU, one chain of 200 nodes": (
            models.tree_gru,
            partial(models.forest, 150, [200], chains=True),
        ),
        "GRU, one tree of 5 nodes": (models.tree_gru, partial(models.forest, 150, [5])),
        "GRU, one tree of 5 nodes, hidden size 16": (
            models.tree_gru,
            partial(models.forest, 16, [5]),
        ),
    },
    "programs": {
        f"`{name}`": (source(name), partial(harness.program(name).inputs, 0, harness.USUAL_SIZE))
        for name in harness.PROGRAMS
    },
}


@cache
def compiled(function: Callable[..., Any], batch: bool) -> Any:
    has_gradient = function.__name__ != "run"
    return letrec.jit(letrec.value_and_grad(function) if has_gradient else function, batch=batch)


def check(name: str, function: Any, args: tuple[Any, ...], plain: Any, batched: Any) -> None:
    if isinstance(plain, tuple):
        (plain, plain_gradient), (batched, gradient) = plain, batched
        require_slope(f"{name}: batched code", gradient, function, *args)
        for leaf, plain_leaf in zip(leaves(gradient), leaves(plain_gradient), strict=True):
            require_close(f"{name}: the batched gradient", leaf, plain_leaf)
    wanted = function(*args)
    require_close(f"{name}: the plain value", plain, wanted)
    require_close(f"{name}: the batched value", batched, wanted)


def row(name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> list[str] | None:
    """None if batching leaves the code as it is."""
    versions = {batch: compiled(function, batch) for batch in (False, True)}
    if len({version.ir(*args) for version in versions.values()}) == 1:
        return None
    calls = {batch: partial(version, *args) for batch, version in versions.items()}
    check(name, function, args, *(call() for call in calls.values()))
    plain, batched = harness.best_milliseconds(calls, harness.ROUNDS).values()
    return [name, figure(plain), figure(batched), f"{plain / batched:.2f}x"]


def section(group: str) -> str:
    rows = {name: row(name, function, args()) for name, (function, args) in CASES[group].items()}
    head = ["Case", "`batch=False`, ms", "Batched, ms", "Gain"]
    text = harness.table(head, filter(None, rows.values()))
    if unchanged := [name for name, cells in rows.items() if not cells]:
        note = f"The optimised IR is identical either way for {', '.join(unchanged)}."
        text += f"\n\n{harness.wrapped(note)}"
    return text


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(CASES)}")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(CASES):
        parser.error(f"there is no group {min(unknown)!r}")
    for group in options.groups or CASES:
        harness.publish({f"batching-{group}": section(group)}, options.write)


if __name__ == "__main__":
    main()
