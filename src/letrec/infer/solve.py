"""The fixed point: write each specialization again until all that it assumed still holds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CellType
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import CompileError, Position
from letrec.host.bindings import Binding
from letrec.host.entry import Entry
from letrec.host.failures import Stop
from letrec.host.standins import stand_in_for
from letrec.host.wrappers import Request
from letrec.infer.calls import elaborate
from letrec.infer.classes import methods_of, missing_in_python
from letrec.infer.flow import UNKNOWN
from letrec.infer.inputs import Inputs, Revised
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.lattice import heaps_in
from letrec.infer.length import MAX_LINES, TooLong
from letrec.infer.memory import is_literal
from letrec.infer.program import Choices, Literal, Path, Program, Specialization, flag_of
from letrec.infer.sharing import plan_sharing
from letrec.infer.starred import apply_named
from letrec.infer.stops import failed_sources, guarding_flags, problems_in, refusal, stops_in
from letrec.ir.nodes import Node
from letrec.ir.types import Heap, Record, Type
from letrec.transforms.origins import resolve_origins

_MAX_ROUNDS = 200


@dataclass(frozen=True)
class Inferred:
    """A typed program, and the conditions under which it stands for the Python function.

    The entry's first parameter is a dict with the present value of each of `externals`.
    """

    entry: Entry
    inputs: Inputs
    externals: dict[str, Binding]
    guards: dict[Binding, Any]
    assumed: list[Binding]
    unrepeatable: str | None
    literals: dict[int, Any]
    stops: list[Stop]
    problems: set[Position | None]
    """Where those are that closures may have caused, by being typed by their definitions."""


@dataclass(eq=False)
class _Root(Wrapper):
    """Calls its first argument, or a derivative of it, on the others.

    The last of those are passed by the names in `keywords`.
    """

    requests: tuple[Request, ...]
    keywords: tuple[str, ...]
    name = "entry"

    def write(self, e: Caller, args: list[Node]) -> Node:
        function, *args = args
        for request in self.requests:
            function = e.pack([function], request)
        return apply_named(e, function, args, self.keywords)


def infer(
    requests: tuple[Request, ...],
    args: Sequence[Any],
    keywords: tuple[str, ...],
    describe: Callable[..., Inputs],
    position: Position | None,
) -> Inferred:
    """Type a call of `args[0]` on the other `args`. `describe` gives their types."""
    choices, by_value = Choices(), None
    while not choices.falls_back:
        with suppress(Revised):
            forms = choices.open_dicts, choices.closures_by_value, choices.needed_fields
            program = Program(describe(*forms), choices)
            try:
                found = _solve(program, _Root(requests, keywords), args, position, not by_value)
            except TooLong as error:
                raise CompileError(
                    f"this program is too large to compile: it has more than {MAX_LINES:,} lines",
                    error.position,
                    "write what repeats as a loop, keep data in arrays, or compile it in parts",
                ) from None
            if found.problems and program.inputs.has_closures and choices.closures_by_value:
                by_value, choices.has_fallback = found, True
                choices.know_closures_by_identity()
            # By identity, each new closure compiles again, so that has to gain something.
            return by_value if by_value and by_value.problems <= found.problems else found
    assert by_value
    return by_value


def _solve(
    program: Program, root: _Root, args: Sequence[Any], position: Position | None, folds: bool
) -> Inferred:
    path, inputs = Path(), program.inputs
    types = [program.adopt(type_) for type_ in inputs.args]
    flags = {i for i in range(len(args)) if flag_of(root, i) in program.choices.flags}
    program.wanted |= {(root, i) for i in flags}
    for _ in range(_MAX_ROUNDS):
        wanted = {i: value for i, value in enumerate(args) if (root, i) in program.wanted}
        whole = {i: v for i, v in wanted.items() if not inputs.takes_apart(v, is_argument=True)}
        fixed = {i: value for i, value in whole.items() if is_literal(value)}
        literals = tuple(Literal.of(fixed[i]) if i in fixed else None for i in range(len(args)))
        entry = program.specialize(root, types, literals, False, None, path, position)
        reached, stale = _callees_first(entry), False
        for specialization in reached:
            if not specialization.assumptions or not all(
                holds() for holds in specialization.assumptions
            ):
                elaborate(program, specialization)
                stale = True
        if not stale:
            break
    else:
        program.refuse(CompileError("the types of this program keep growing", position))

    if reviews := [review for specialization in reached for review in specialization.reviews]:
        _finish_types(program, reached)
        for review in reviews:
            review()
    if stops := stops_in(reached):
        if any(stop.message.endswith(UNKNOWN) for stop in stops):
            program.choices.fix_fields(program.wanted_fields, True)
        program.choices.give_up(failed_sources(reached))
    if stops and folds:
        program.choices.fold(guarding_flags(program, reached, args))
    if error := refusal(reached):
        program.refuse(error)
    if inputs.has_closures and any(type(b.holder) is CellType for b in program.assigned):
        program.choices.know_closures_by_identity()  # one of them may share the cell
    _finish_types(program, reached)
    if stranger := missing_in_python([entry.graph.result_type]):
        what = "an iterator" if hasattr(methods_of(stranger), "__next__") else f"a {stranger}"
        message = f"the result holds {what}, which cannot be returned to Python"
        hint = "return numbers, arrays, strings, and containers or objects of them"
        program.refuse(CompileError(message, position, hint))
    sharing = plan_sharing(program, reached)
    resolve_origins(entry.graph)
    for step in program.last_steps:
        step(program, entry.graph)
    externals = {name: binding for binding, name in program.externals.items()}
    return Inferred(
        Entry(entry.graph, sharing, inputs.has_snapshots, _unconsulted(program)),
        inputs,
        externals,
        program.guards,
        list(program.assumed),
        program.unrepeatable,
        fixed,
        stops,
        {problem.position for problem in problems_in(reached) if problem.may_need_identity},
    )


def _unconsulted(program: Program) -> frozenset[tuple[Heap, str]]:
    find = program.lattice.find
    given = {find(heap) for heap in program.adopt.copies.values() if not stand_in_for(heap.cls)}
    fields = {(heap, name) for heap in given if isinstance(heap, Record) for name in heap.fields}
    return frozenset(fields - {(find(heap), name) for heap, name in program.consulted})


def _finish_types(program: Program, reached: list[Specialization]) -> None:
    program.lattice.finish(
        [program.globals, *program.heaps.values(), *program.adopt.copies.values()]
    )
    program.lattice.finish(list(heaps_in(_types_used(reached))))


def _callees_first(entry: Specialization) -> list[Specialization]:
    order, seen, stack = [], {entry}, [(entry, iter(entry.callees))]
    while stack:
        callee = next((callee for callee in stack[-1][1] if callee not in seen), None)
        if callee:
            seen.add(callee)
            stack.append((callee, iter(callee.callees)))
        else:
            order.append(stack.pop()[0])
    return order


def _types_used(reached: list[Specialization]) -> set[Type]:
    graphs = [specialization.graph for specialization in reached]
    return {node.type for graph in graphs for node in [*graph.parameters, *graph.walk()]}
