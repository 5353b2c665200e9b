"""What became of each product with a vector, for `f.explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from letrec.analysis.repetition import repeated_nodes
from letrec.errors import Position
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions
from letrec.vectorize.blocks.claims import matrix_position

if TYPE_CHECKING:
    from letrec.batching.segments import Segment, Segmentation

_FRESH_MATRIX = "not batched: its matrix is made anew each time"
_CHAIN = "not batched: each of these products waits for the one before"


class Report:
    def __init__(self, entry: Graph) -> None:
        products = [node for node in repeated_nodes(entry) if matrix_position(node) is not None]
        self._verdicts: dict[Position | None, str] = dict.fromkeys(
            (node.position for node in products),
            "not batched: it is in a function with its own rules",
        )
        self._judged: set[Position | None] = set()
        self.loops: dict[Apply, str] = {}
        """What blocks of items have made of the loops whose products were left."""

    @property
    def is_empty(self) -> bool:
        return not self._verdicts

    def note(self, segmentation: Segmentation, is_independent: bool) -> None:
        """The first reason for a product stands, unless an inner function then batches it."""
        staging = segmentation.staging
        homes = {node: segment for segment in segmentation.segments for node in segment.members}
        for node in (node for graph in functions(staging.root) for node in graph.walk()):
            if node.position not in self._verdicts or matrix_position(node) is None:
                continue
            if staging.weights(node) and node in homes:
                verdict = _batched(homes[node], segmentation) if is_independent else _CHAIN
            elif reason := staging.why_left_out(node):
                verdict = f"not batched: {reason.text}{_at(reason.position)}"
            elif node in staging.nodes:
                verdict = _FRESH_MATRIX
            else:
                continue
            if verdict.startswith("batched") or node.position not in self._judged:
                self._verdicts[node.position] = verdict
                self._judged.add(node.position)

    def note_refusal(self, function: Graph, cause: Apply) -> None:
        verdict = f"not batched: a product goes where no derivative can{_at(cause.position)}"
        for node in (node for graph in functions(function) for node in graph.walk()):
            if node.position in self._verdicts and matrix_position(node) is not None:
                self._verdicts[node.position] = verdict

    @property
    def verdicts(self) -> dict[Position, str]:
        return {at: verdict for at, verdict in self._verdicts.items() if at}

    def __str__(self) -> str:
        if self.is_empty:
            return "Nothing to batch: no loop or recursion multiplies a vector by a large matrix."
        known = sorted(filter(None, self._verdicts), key=lambda at: (at.file, at.line))
        return "\n\n".join(f"{at.excerpt()}\n  {self._verdicts[at]}" for at in known)


def _at(position: Position | None) -> str:
    return f" at\n{position.excerpt()}" if position else ""


def _batched(segment: Segment, segmentation: Segmentation) -> str:
    if segment.is_last:
        return "batched in one group at the end, since no product waits for it"
    if not any(map(segmentation.staging.is_deferred, segment.inputs)):
        return "batched in one group at the start, since it waits for no product"
    return "batched level by level"
