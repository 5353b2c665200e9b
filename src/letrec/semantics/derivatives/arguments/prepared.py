"""What a derivative makes of the ints and cached properties in its arguments.

That depends on what the function does with them, which is known once it has been typed. So each
such call is reviewed at the fixed point, and a new `Verdict` starts inference again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from letrec.analysis.type_properties import contents
from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.frontend.ops import Function
from letrec.host.annotations import Annotation, Hint, promises
from letrec.host.closures import PythonFunction
from letrec.host.wrappers import Request, position_of, unwrapped
from letrec.infer.interface import Caller
from letrec.ir.components import reachable
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, STR, Heap, Record, Static
from letrec.semantics.derivatives.arguments.cached import is_cached_from_floats
from letrec.semantics.derivatives.arguments.parts import (
    ArgumentPart,
    ArgumentSite,
    parameters_of,
    parts_of,
    ways_to,
)
from letrec.semantics.derivatives.arguments.verdicts import Claim, Doubt, Verdict, review
from letrec.semantics.derivatives.arguments.visits import Carry, FindInt, Promote, Refresh
from letrec.semantics.derivatives.invocations import Invocation, outside_try
from letrec.semantics.derivatives.leaves import holds_float, require_tree
from letrec.semantics.numbers import negate

_AMBIGUOUS = "`{}` is an int that the function only computes with, and an int has no derivative"
_REPAIR = (
    "write it as a float, such as 300.0 for 300; to hold it constant, annotate it `int` or pass "
    "`allow_int=True`"
)


@dataclass(frozen=True)
class _Refreshing(Invocation):
    """First refreshes some cached properties in the arguments at some positions."""

    positions: tuple[int, ...]
    properties: frozenset[tuple[type, str]]

    def write(self, e: Caller, args: list[Node]) -> Node:
        for value in (args[position + 1] for position in self.positions):
            sites = ways_to(e, parts_of(e, value, 0), lambda p: p.attribute in self.properties)
            Refresh(*sites).run(e, ArgumentSite(), value)
        return super().write(e, args)


def _definitions(operands: Sequence[Node]) -> frozenset[Position | None]:
    """Where the functions among these values are defined."""
    found: set[Position | None] = set()
    types = [operand.type for operand in operands]
    for part in reachable(types, lambda type_: () if isinstance(type_, Heap) else contents(type_)):
        held = unwrapped(part.value) if isinstance(part, Static) else getattr(part, "kind", None)
        if isinstance(held, PythonFunction):
            found.add(Position(held.code.co_filename, held.code.co_firstlineno))
        else:
            found.add(held.position if isinstance(held, Function) else position_of(held))
    return frozenset(found)


class Prepared:
    """The `call` and the `operands` of a derivative by the arguments at some positions.

    Making this writes the checks and conversions. The `carries` come after the derivative.
    """

    def __init__(
        self,
        e: Caller,
        request: Request,
        call: Invocation,
        operands: Sequence[Node],
        tangents: Mapping[int, Node | None],
    ) -> None:
        """`tangents` has the position of each differentiated argument, with its tangent if any."""
        self._e, self._request, self._tangents = e, request, tangents
        self.call, self.operands = call, list(operands)
        self.carries: list[Callable[[], None]] = []
        # A new start of inference knows this call by the lines that lead to it and from it.
        callers = (specialization.called_at for specialization in e.specialization.lineage())
        place = (request, _definitions(operands), e.builder.position, *callers)
        verdict = e.program.choices.verdicts.setdefault(place, Verdict())
        with outside_try(e):
            for position in tangents:
                self._assume_annotations(position)
                self._apply(position, verdict)
        if refreshed := frozenset(verdict.refreshed):
            self.call = _Refreshing(call.keywords, call.has_aux, tuple(tangents), refreshed)
        doubts = [doubt for position in tangents for doubt in self._doubts(position, verdict)]
        doubts = [doubt for doubt in doubts if doubt.claim is not Claim.INT]
        if doubts or verdict.on_trial:
            function, _ = e.specialize(self.call, self.operands)
            e.specialization.reviews.append(partial(review, e.program, verdict, function, doubts))

    def _parameter(self, position: int) -> tuple[str, Hint | None]:
        parameters = parameters_of(self._e, self.operands[0])
        return parameters[position] if position < len(parameters) else (f"args[{position}]", None)

    def _parts(self, position: int) -> list[ArgumentPart]:
        return parts_of(self._e, self.operands[position + 1], position)

    def _assume_annotations(self, position: int) -> None:
        """Those that bear on an int, so that the disk cache notices a change to one."""
        for part in (part for part in self._parts(position) if part.ints):
            attribute = next((step.attribute for step in part.lineage() if step.is_attribute), None)
            if binding := Annotation(*attribute) if attribute else self._parameter(position)[1]:
                self._e.program.assumed[binding] = None

    def _apply(self, position: int, verdict: Verdict) -> None:
        e, value, found = self._e, self.operands[position + 1], self._parts(position)
        refused = ways_to(e, found, lambda part: part.route in verdict.refused)
        promoted = ways_to(e, found, lambda part: part.route in verdict.promoted)
        if any(refused) or any(promoted) or verdict.refreshed:
            require_tree(e, value)
        if any(refused):
            places = ((p.site, verdict.places[p.route]) for p in found if p.route in verdict.places)
            self._refuse(position, FindInt(*refused, frozenset(places)))
        if any(promoted):
            self.operands[position + 1] = floats = Promote(*promoted).run(e, ArgumentSite(), value)
            if verdict.assigned:
                carry = Carry(*promoted, frozenset(verdict.assigned))
                self.carries.append(partial(carry.run, e, ArgumentSite(), value, floats))

    def _refuse(self, position: int, find: FindInt) -> None:
        e, (root, *inner), tangent = self._e, self._parts(position), self._tangents[position]
        name, _ = self._parameter(position)
        if root.site in find.targets and tangent:
            message = f"`{name}` and its tangent are ints: write either as a float, or give None"
            e.require(negate(e, e.call(bool, e.call(np.any, tangent))), TypeError, message)
            return
        everywhere = find.targets - dict(find.places).keys()
        for part in inner:
            if part.site in everywhere and part.ints == list(part.type.members):
                e.unsupported(_AMBIGUOUS.format(name + part.text), _REPAIR)
        rest = find.run(e, ArgumentSite(), self.operands[position + 1])
        message = f"{_AMBIGUOUS.format(name + '{}')}: {_REPAIR}"
        e.branch(
            e.has_type(rest, lambda member: member is STR),
            lambda: e.abort(TypeError, message, e.without(rest, NONE)),
        )

    def _doubts(self, position: int, verdict: Verdict) -> Iterator[Doubt]:
        """The parts on which there is no verdict yet."""
        e, tangent = self._e, self._tangents[position]
        asks = not self._request.allow_int and not (tangent and tangent.type is NONE)
        settled = verdict.refused | verdict.promoted | verdict.kept
        for part in self._parts(position):
            owner, name = part.container, str(part.key)
            if part.route in settled or part.attribute in verdict.refreshed:
                continue
            if isinstance(owner, Record) and is_cached_from_floats(e, owner, name):
                yield Doubt(part, Claim.CACHED)
            if asks and part.ints:
                yield Doubt(part, self._claim(position, part))

    def _claim(self, position: int, part: ArgumentPart) -> Claim:
        e, tangent, mode = self._e, self._tangents[position], self._request.mode
        if part.holder is None:
            varied = [self.operands[other + 1] for other in self._tangents]
            if (
                mode not in ("jvp", "vjp")
                or (tangent and holds_float(e, tangent.type))
                or holds_float(e, part.type)
                or not any(holds_float(e, value.type) for value in varied)
            ):
                return Claim.NAMED
        annotation = self._parameter(position)[1]
        hint = part.hint(annotation and annotation.value)
        if promises(hint, float, np.floating):
            return Claim.FLOAT
        if promises(hint, int, np.integer):
            return Claim.INT
        return Claim.PRIMAL if part.holder is None and mode == "vjp" else Claim.NONE
