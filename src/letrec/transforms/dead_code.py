"""Removing what cannot affect the program's result or effects.

Everything starts out dead and is marked from the effects backwards, over the whole program. So a
value that only feeds itself goes too: a counter round a loop, a parameter passed down a recursion,
a residual that is saved and never used, an item of a result that no caller takes.
"""

from collections import defaultdict
from collections.abc import Sequence

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.effects import Effects
from letrec.analysis.moves import receivers
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Parameter, Result
from letrec.ir.types import Tuple
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.transforms.control_rules import binders, exits, keep_results, keep_variables
from letrec.transforms.rewriter import Simplifier

_LABELS = {IF, BLOCK, LOOP}
_SELECTIVE = {EXIT, REPEAT, CALL, MAKE_TUPLE, TUPLE_GET, PUSH}
"""Those that may need only some of their operands, or a part of one."""

_Item = tuple[Graph, int]
"""An item of the tuple that a function returns."""


def remove_dead_code(simplifier: Simplifier, effects: Effects) -> None:
    manager = simplifier.manager
    liveness = _Liveness(manager, effects)
    with simplifier.step("remove_dead_code", manager.roots[0]):
        for function in manager.graphs:
            _sweep(manager, function, liveness)
        for function in liveness.itemised:
            _narrow_result(manager, function, liveness)


class _Liveness:
    def __init__(self, manager: Manager, effects: Effects) -> None:
        self.manager = manager
        calls = CallGraph(manager)
        self.calls = {f: calls.calls(f) for f in manager.graphs if calls.only_called(f)}
        self.tape: dict[Channel, list[Apply]] = defaultdict(list)
        self.places: dict[Result, int] = {}
        self.live: set[Node | _Item] = set()
        self.todo: list[Node | _Item] = []
        self.returns: dict[Graph, list[Apply]] = {}
        for function in manager.graphs:
            self.returns[function] = []
            for node in function.walk():
                if node.op is RETURN:
                    self.returns[function].append(node)
                elif node.op is PUSH or node.op is TAKE:
                    self.tape[node.attr].append(node)
                if node.op is RETURN or effects.needed(node):
                    self.todo.append(node)
        # A channel with one end in another program must keep its layout.
        self.tape = {c: ends for c, ends in self.tape.items() if len({n.op for n in ends}) == 2}
        self.itemised = dict.fromkeys(filter(self.is_itemised, self.calls))
        """The functions whose results are only ever packed and taken apart."""
        self.packed = {end.args[0] for f in self.itemised for end in self.returns[f]}
        todo, live = self.todo, self.live
        while todo:
            value = todo.pop()
            if value not in live:
                live.add(value)
                if isinstance(value, Apply):
                    self.mark_node(value)
                elif isinstance(value, Result):
                    self.mark_result(value)
                elif isinstance(value, Parameter):
                    self.mark_parameter(value)
                elif isinstance(value, tuple):
                    todo += [_made(end).args[value[1]] for end in self.returns[value[0]]]

    def is_itemised(self, function: Graph) -> bool:
        made = [end.args[0] for end in self.returns[function]]
        users = [user for call in self.calls[function] for user, _ in self.manager.users(call)]
        return (
            bool(made)
            and all(
                value.is_call(MAKE_TUPLE) and self.manager.use_count(value) == 1 for value in made
            )
            and all(user.op is TUPLE_GET for user in users)
        )

    def passed_to(self, node: Apply) -> Sequence[Node] | None:
        """The values that the last operands of `node` are only passed on to, if they are."""
        if node.op in (EXIT, REPEAT, LOOP, BLOCK):
            return receivers(node)
        if node.op is CALL and (function := callee(node)) and function in self.calls:
            return function.parameters
        return None

    def mark_node(self, node: Apply) -> None:
        if node.graph and node.graph.owner:
            self.todo.append(node.graph.owner)
        if not (node.regions or node.op in _SELECTIVE):
            self.todo += node.args
            return
        if node.op in _LABELS:
            self.todo += self.manager.jumps(node)
        elif node.regions:
            self.todo += [step for region in node.regions for step in region.body]
        source = node.args[0] if node.op is TUPLE_GET else None
        target = callee(source) if isinstance(source, Apply) and source.op is CALL else None
        if target and target in self.itemised:
            self.todo.append((target, node.attr))
        if node.op is PUSH and node.attr in self.tape:
            self.todo.append(node.args[0])
        elif node in self.packed:
            pass
        elif (targets := self.passed_to(node)) is None:
            self.todo += node.args
        else:
            passed = node.args[len(node.args) - len(targets) :]
            self.todo += [v for v, to in zip(passed, targets, strict=True) if to in self.live]

    def mark_result(self, result: Result) -> None:
        node = result.source
        if result not in self.places:
            self.places.update((each, at) for at, each in enumerate(node.results))
        index = self.places[result]
        self.todo.append(node)
        if node.op in _LABELS:
            self.todo += [jump.args[index] for jump in exits(self.manager, node)]
        elif node.op is TAKE:
            for end in self.tape.get(node.attr, ()):
                self.todo.append(end.args[1 + index] if end.op is PUSH else end.results[index])

    def mark_parameter(self, parameter: Parameter) -> None:
        graph, owner = parameter.graph, parameter.graph.owner
        index = graph.parameters.index(parameter)
        if owner is None:
            calls = self.calls.get(graph, ())
            self.todo += [call.args[1 + index] for call in calls if call in self.live]
        elif owner.op in _LABELS:
            self.todo += [binder.args[index] for binder in binders(self.manager, owner)]

    def kept(self, values: list[Parameter] | list[Result]) -> list[int]:
        return [index for index, value in enumerate(values) if value in self.live]


def _sweep(manager: Manager, function: Graph, liveness: _Liveness) -> None:
    for node in list(function.walk()):
        is_settled = node in liveness.live and not (node.regions or node.op is TAKE)
        if is_settled or node.op.terminates or node not in manager:
            continue
        if node not in liveness.live:
            manager.remove(node)
        elif node.op in _LABELS:
            keep_results(manager, node, liveness.kept(node.results))
            if node.op is not IF:
                keep_variables(manager, node, liveness.kept(node.regions[0].parameters))
        elif node.op is TAKE and node.attr in liveness.tape:
            _narrow_channel(manager, liveness.tape.pop(node.attr), liveness.kept(node.results))
    kept = liveness.kept(function.parameters)
    if function in liveness.calls and len(kept) < len(function.parameters):
        for call in liveness.calls[function]:
            if call in manager:
                manager.set_operands(call, [call.args[0], *(call.args[1 + i] for i in kept)])
        manager.set_parameters(function, [function.parameters[index] for index in kept])


def _made(end: Apply) -> Apply:
    assert isinstance(end.args[0], Apply)
    return end.args[0]


def _narrow_result(manager: Manager, function: Graph, liveness: _Liveness) -> None:
    old = function.result_type
    assert isinstance(old, Tuple)
    kept = [index for index in range(len(old.items)) if (function, index) in liveness.live]
    if len(kept) == len(old.items):
        return
    function.result_type = new = Tuple(old.items[index] for index in kept)
    for made in map(_made, liveness.returns[function]):
        manager.set_operands(made, [made.args[index] for index in kept])
        manager.set_attribute(made, None)
        made.type = Tuple(arg.type for arg in made.args)
    for call in liveness.calls[function]:
        call.type = new
        for user, _ in manager.users(call):
            manager.set_attribute(user, kept.index(user.attr))


def _narrow_channel(manager: Manager, ends: list[Apply], kept: list[int]) -> None:
    for end in ends:
        if not kept:
            manager.remove(end)
        elif end.op is TAKE and len(kept) < len(end.results):
            manager.set_results(end, [end.results[index] for index in kept])
        elif end.op is PUSH and len(kept) < len(end.args) - 1:
            manager.set_operands(end, [end.args[0], *(end.args[1 + index] for index in kept)])
