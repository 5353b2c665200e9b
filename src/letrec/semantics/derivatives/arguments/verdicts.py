"""Whether an int in a differentiated argument gets a slope, stays as it is, or is refused."""

from collections.abc import Sequence
from dataclasses import field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from letrec.analysis.effects import assigned_fields
from letrec.analysis.influence import Influence, numbers_in
from letrec.analysis.moves import Location, slots_within, type_of, whole
from letrec.autodiff.arguments.ints import counting, fixed_indices
from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.infer.inputs import Revised
from letrec.infer.lattice import heaps_in, with_fields
from letrec.infer.program import Program, Specialization
from letrec.ir.components import reachable
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import Heap, List, Tuple, Type
from letrec.primitives.array import written_arrays
from letrec.semantics.derivatives.arguments.parts import ArgumentPart, ListIndices, Route, is_number
from letrec.semantics.derivatives.arguments.plans import own_variables


class Claim(Enum):
    """What the user has said of a part."""

    NAMED = auto()  # by `argnums`, or by a tangent of floats
    PRIMAL = auto()  # it is an argument of `vjp`, which differentiates by them all
    FLOAT = auto()
    INT = auto()
    NONE = auto()
    CACHED = auto()  # it is no int, but a `cached_property`


class Doubt(NamedTuple):
    part: ArgumentPart
    claim: Claim


@dataclass
class Verdict:
    """An int is promoted to a float on trial, and is kept if the function cannot take that."""

    promoted: set[Route] = field(default_factory=set)
    on_trial: list[Route] = field(default_factory=list)
    kept: set[Route] = field(default_factory=set)
    refused: set[Route] = field(default_factory=set)
    places: dict[Route, ListIndices] = field(default_factory=dict)
    """For the items of lists that are refused only at some indices."""
    refreshed: set[tuple[type, str]] = field(default_factory=set)
    assigned: set[tuple[type, str]] = field(default_factory=set)
    """The fields that the function assigns in the objects that hold promoted ints."""
    mistakes: set[Position | None] = field(default_factory=set)
    """Those that the function made before the trial."""
    tries_each: bool = False


def review(
    program: Program, verdict: Verdict, function: Specialization, doubts: Sequence[Doubt]
) -> None:
    """Adds to the verdict on a derivative of `function`."""
    mistakes = {at for s in reachable([function], lambda s: s.callees) for at in s.mistakes}
    tried, verdict.on_trial = verdict.on_trial, []
    if tried and not mistakes <= verdict.mistakes:
        verdict.promoted.difference_update(tried)
        verdict.kept.update(tried if len(tried) == 1 else ())
        verdict.tries_each = True
        raise Revised
    verdict.mistakes = mistakes
    if not doubts:
        return
    judge, count = _Judge(program, function.graph), len(verdict.refused) + len(verdict.refreshed)
    for doubt in doubts:
        judge.settle(verdict, *doubt)
    if verdict.on_trial or len(verdict.refused) + len(verdict.refreshed) > count:
        raise Revised


class _Judge:
    def __init__(self, program: Program, function: Graph) -> None:
        self._program, self._function = program, function
        self._influence = influence = Influence(function)
        self._useful = influence.slope_sources(influence.value())
        self._assigned = assigned_fields(influence.nodes)

    @cached_property
    def _counting(self) -> set[Location]:
        return counting(self._influence)

    def _argument(self, part: ArgumentPart) -> Node:
        """The globals and the function come first."""
        return self._function.parameters[part.route[0] + 2]  # type: ignore[operator]

    def settle(self, verdict: Verdict, part: ArgumentPart, claim: Claim) -> None:
        holder = part.site.slot or self._argument(part)
        if claim is Claim.CACHED:
            floats = numbers_in([holder, *slots_within([type_of(holder)])], "f")
            if not self._useful.isdisjoint(floats):
                verdict.refreshed.add(part.attribute)
            return

        ints: list[Location] = [(holder, (*part.site.path, member.key)) for member in part.ints]
        computes = not self._useful.isdisjoint(ints)
        if claim in (Claim.NAMED, Claim.FLOAT):
            if not computes and not self._counting.isdisjoint(ints):
                return
        elif not computes:
            return
        elif not self._counting.isdisjoint(ints):
            if places := self._places(part, ints):
                verdict.refused.add(part.route)
                verdict.places[part.route] = places
            elif self._has_computed_element(ints):
                verdict.refused.add(part.route)
            return
        holders = {step.container for step in part.lineage() if isinstance(step.container, Heap)}
        # Promotion copies what holds the int, which neither a write nor a link would then reach.
        is_stuck = holders and (holders & self._linked(part) or self._is_written(part, ints))
        if claim is Claim.NONE or is_stuck:
            verdict.refused.update([part.route] if computes else ())
        elif not (verdict.tries_each and verdict.on_trial):
            verdict.on_trial.append(part.route)
            verdict.promoted.add(part.route)
            owners = {*holders, getattr(holder, "owner", None)}
            verdict.assigned |= {(h.cls, name) for h, name in self._assigned if h in owners}

    def _places(self, part: ArgumentPart, ints: list[Location]) -> ListIndices | None:
        """The items of a list have one type, but fixed indices tell their uses apart."""
        if not isinstance(part.container, List) or part.site.slot in self._assigned:
            return None
        reads = [read for at in ints for read in self._influence.onward.get(at, ())]
        counts = fixed_indices(self._counting.intersection(reads))
        computes = fixed_indices(self._useful.intersection(reads))
        if not counts or (computes is not None and computes <= counts):
            return None
        return ListIndices(tuple(sorted(counts)), tuple(sorted(computes or ())))

    def _has_computed_element(self, ints: list[Location]) -> bool:
        """Whether an array that counts at fixed indices is only computed with at another."""
        arrays = self._influence.destinations(ints)
        nodes = (node for nodes in self._influence.nodes.values() for node in nodes)
        reads = [whole(node) for node in nodes if node.args and whole(node.args[0]) in arrays]
        loads = [at for at in reads if at not in arrays]
        counts = fixed_indices(self._counting.intersection(loads))
        computes = fixed_indices(self._useful.intersection(loads))
        return bool(counts and computes and computes - counts)

    def _is_written(self, part: ArgumentPart, ints: list[Location]) -> bool:
        """Whether the function writes where `Carry` does not go: arrays, and lists of objects."""
        steps = (step for step in part.lineage() if not is_number(step.type) or step.site.path)
        slots = {step.site.slot for step in steps}.intersection(self._assigned)
        nodes = (node for nodes in self._influence.nodes.values() for node in nodes)
        targets = (whole(array) for node in nodes for array in written_arrays(node))
        is_overwritten = not self._influence.sources(targets).isdisjoint(ints)
        return is_overwritten or any(slot and isinstance(slot[0], List) for slot in slots)

    def _linked(self, part: ArgumentPart) -> set[Heap]:
        """What the argument's own functions lead to. They would not see a promoted copy."""
        type_ = self._argument(part).type
        held: list[Type] = [heap.fields[n] for heap, n in own_variables(self._program, [type_])]
        members = (member for field in with_fields([type_]) for member in field.members)
        held += (m for m in members if isinstance(m, Tuple) and m.kind is not tuple)
        return set(heaps_in(held))
