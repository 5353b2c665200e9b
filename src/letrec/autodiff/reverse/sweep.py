"""Turns one function into a forward function and a reverse function.

    forward(*args, *shadows, tape) -> result, or (result, shadow) if the result has one
    reverse(tape, *invariants, *result adjoints) -> the adjoints of the parameters

The single-exit copy becomes the forward function, in place. First each node is *mirrored*: the
same step is taken on the shadows of its operands. Then the nodes are *reversed*, last to first.

A shadow has its value's type. Its arrays and float fields accumulate adjoints, and are all zero
until the reverse sweep starts. Floats held by value have adjoints by value, and an adjoint that
is zero is simply absent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from letrec.analysis.footprints import narrow_writers
from letrec.analysis.moves import Holder, Location, Path, whole
from letrec.autodiff.activity import Activity
from letrec.autodiff.idioms import add_shadow, shadow_name
from letrec.autodiff.leaves import leaves
from letrec.autodiff.reverse.residuals import Residuals
from letrec.autodiff.reverse.reversals import nodes_to_reverse
from letrec.autodiff.reverse.undoing import stable_loads, undone_arrays
from letrec.autodiff.single_exit import endings
from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.ir.builder import Builder, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Tuple
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAPE, Channel
from letrec.primitives.idioms import items, unless_null
from letrec.primitives.scalar import ADD, ARCCOS, ARCCOSH, ARCSIN, CBRT, POWER, SQRT

_STEEP = (SQRT, CBRT, POWER, ARCSIN, ARCCOS, ARCCOSH)

Adjoint = dict[Path, Node]
"""The adjoint of a value: one node for each float leaf whose adjoint is not zero."""


def _nothing(sweep: Sweep, node: Apply) -> None:
    pass


@dataclass(frozen=True)
class ReverseRule:
    """The derivative of a primitive.

    `mirror` runs for every node, with `sweep.forward` just after it. `reverse` runs for the nodes
    that have an adjoint, and those that `reversals` names.
    """

    mirror: Callable[[Sweep, Apply], None] = _nothing
    reverse: Callable[[Sweep, Apply], None] = _nothing


def _unchanged_by_recursion(
    function: Graph, parameters: Sequence[Node], activity: Activity
) -> set[Node]:
    """The parameters that a function passes on as they are, every time that it calls itself."""
    calls = [n for n in function.walk() if n.op is CALL and activity.flow.callee(n) is function]
    return {
        parameter
        for index, parameter in enumerate(parameters, 1)
        if calls and all(call.args[index] is parameter for call in calls)
    }


def _note_reverse(function: Graph) -> None:
    """So that a profile tells the sweeps apart once both have been inlined."""
    known: dict[int, tuple[Position, Position]] = {}
    for node in function.walk():
        if at := node.position:
            if id(at) not in known:
                known[id(at)] = at, replace(at, is_reverse=True)
            node.position = known[id(at)][1]


class Halves:
    """The two halves of a function, and how to call them."""

    def __init__(self, function: Graph, activity: Activity) -> None:
        parameters = list(function.parameters)
        self.result_floats = activity.floats(function)
        self.parameter_floats = [
            (index, path, leaf)
            for index, parameter in enumerate(parameters)
            for path, leaf in activity.floats(parameter).items()
        ]
        self.shadowed = [i for i, value in enumerate(parameters) if activity.has_shadow(value)]
        self.gives_shadow = activity.has_shadow(function)
        result = function.result_type
        self.forward_type = Tuple([result, result]) if self.gives_shadow else result

        self.forward = function
        self.shadows: dict[Node, Node] = {
            parameters[i]: add_shadow(function, parameters[i]) for i in self.shadowed
        }
        function.add_parameter(TAPE, "tape")
        self.reverse = Graph(f"{function.name}.reverse", function.position)
        self.reverse.result_type = Tuple(leaf for _, _, leaf in self.parameter_floats)
        self.reverse.add_parameter(TAPE, "tape")
        function.name += ".forward"

        unchanged = _unchanged_by_recursion(function, parameters, activity)
        unchanged |= {self.shadows[value] for value in unchanged if value in self.shadows}
        self.invariants = {
            index: self.reverse.add_parameter(parameter.type, parameter.name)
            for index, parameter in enumerate(function.parameters)
            if parameter in unchanged
        }
        """What the outermost caller hands to the reverse function, so that no level saves it."""

    def forward_args(self, args: Sequence[Node], shadows: Sequence[Node], tape: Node) -> list[Node]:
        return [*args, *(shadows[index] for index in self.shadowed), tape]

    def call_forward(
        self, builder: Builder, args: Sequence[Node], variant: Graph | None = None
    ) -> tuple[Node, Node]:
        """The result and its shadow. The arguments are those that `forward_args` gives."""
        function = (variant or self.forward).constant()
        result = builder.emit(CALL, function, *args, type=self.forward_type)
        value, shadow = items(builder, result) if self.gives_shadow else (result, null(result.type))
        return value, shadow

    def call_reverse(
        self, builder: Builder, tape: Node, argument: Callable[[int], Node], adjoint: Adjoint
    ) -> dict[int, Adjoint]:
        """The adjoints of the arguments, by index. `argument` gives those of the forward call."""
        seeds = [adjoint.get(path) or null(leaf) for path, leaf in self.result_floats.items()]
        args = [tape, *map(argument, self.invariants), *seeds]
        results = builder.emit(CALL, self.reverse.constant(), *args, type=self.reverse.result_type)
        found: dict[int, Adjoint] = {}
        for position, (index, path, _) in enumerate(self.parameter_floats):
            found.setdefault(index, {})[path] = builder.emit(TUPLE_GET, results, attr=position)
        return found


class Derivatives:
    """The functions that one gradient needs. Each is declared when first called, and built once."""

    def __init__(self, activity: Activity, rules: Mapping[Primitive, ReverseRule]) -> None:
        self.activity = activity
        self.rules = rules
        narrow_writers(activity.buffers, activity.flow.copies.values())
        self.to_reverse = nodes_to_reverse(activity)
        self.stable_loads = stable_loads(activity)
        nodes = (node for function in activity.flow.copies.values() for node in function.walk())
        self.has_roots = any(n.op in _STEEP and activity.is_active(n) for n in nodes)
        """Whether a finite value may have an infinite cotangent."""
        self.channels: defaultdict[Hashable, Channel] = defaultdict(Channel)
        self._declared: dict[Graph, Halves] = {}
        self._unbuilt: list[Halves] = []
        self._untaped: dict[Graph, Graph] = {}
        self._uncopied: list[Graph] = []
        self.transposes: dict[tuple[Graph, tuple[int, ...]], Halves] = {}

    def of(self, function: Graph) -> Halves:
        if function not in self._declared:
            self._declared[function] = Halves(function, self.activity)
            self._unbuilt.append(self._declared[function])
        return self._declared[function]

    def untaped(self, forward: Graph) -> Graph:
        """A variant of a forward function that pushes nothing, for a run that is not reversed."""
        if forward not in self._untaped:
            self._untaped[forward] = Graph(f"{forward.name}.untaped", forward.position)
            self._uncopied.append(forward)
        return self._untaped[forward]

    def _copy_untaped(self, forward: Graph) -> None:
        copy = self._untaped[forward]
        copy.result_type = forward.result_type
        Cloner().copy([(forward, copy)])
        tape = copy.parameters[-1]
        for node in list(copy.walk()):
            if node.op is PUSH and node.args[0] is tape and node.graph:
                node.graph.body.remove(node)
            elif node.op is CALL and node.args[-1] is tape and (called := callee(node)):
                node.args[0] = self.untaped(called).constant()

    def build(self) -> None:
        while self._unbuilt:
            Sweep(self, self._unbuilt.pop()).run()
        for derivative in self._declared.values():
            _note_reverse(derivative.reverse)
        # Last, because the analysis finds the leaves of a function's result through its type.
        for function, derivative in self._declared.items():
            function.result_type = derivative.forward_type
        while self._uncopied:
            self._copy_untaped(self._uncopied.pop())


class Sweep:
    """The state that the rules share while one function is transformed."""

    def __init__(self, derivatives: Derivatives, derivative: Halves) -> None:
        self.derivatives = derivatives
        self.derivative = derivative
        self.activity = derivatives.activity
        self.forward = Builder(derivative.forward)
        self.reverse = Builder(derivative.reverse)
        self.forward_tape = derivative.forward.parameters[-1]
        self.reverse_tape = derivative.reverse.parameters[0]
        self.undone = undone_arrays(self.activity, derivative.forward)
        self.activity.is_undone |= bool(self.undone)
        tapes, stable = (self.forward_tape, self.reverse_tape), derivatives.stable_loads
        self.residuals = Residuals(self.reverse, tapes, self.activity.flow.assigned, stable)
        self.restore = self.residuals.restore

        self.shadows: dict[Node, Node] = dict(derivative.shadows)
        self.carried: dict[Apply, dict[Node, Node]] = {}
        """For each loop, its `carried_arrays`."""
        self.unshared: set[Node] = set()
        """Those variables and their next values, whose shadows only the reverse sweep has."""
        self.displaced: dict[Apply, Node] = {}
        """The shadow or element that a node overwrote, and that its reverse puts back."""
        self.calls: dict[Apply, tuple[Halves, list[Node]]] = {}
        """The callee and arguments of each call that now goes to a forward function."""
        self.reversed_calls: dict[Apply, Apply] = {}
        """For each of those whose reverse is written, the node that now makes the call."""
        self.pullbacks: dict[Apply, Callable[[], None]] = {}
        """For a node whose mirror has much to tell its reverse: what builds that reverse."""
        self.adjoints: dict[Location, Node] = {}
        """What the region being reversed has added so far."""
        self.arriving: dict[Holder, Adjoint] = {}
        """The adjoints of the values that jumps give: results, and the variables of loops."""
        self._steps: dict[Graph, list[Apply]] = {}
        self._touching_shadows: set[Apply] = set()
        self._rules: dict[Apply, ReverseRule] = {}
        """Chosen before the node is mirrored, which may turn it into another."""

    def run(self) -> None:
        derivative = self.derivative
        function, reverse = derivative.forward, derivative.reverse
        self.mirror_region(function)
        for index, parameter in derivative.invariants.items():
            self.residuals.restored[function.parameters[index]] = parameter
        self.arriving[function] = {
            path: reverse.add_parameter(leaf) for path, leaf in derivative.result_floats.items()
        }
        with self.reversing(function, reverse) as adjoints:
            self.reverse_steps(self.steps(function))
            results = [
                adjoints.get((function.parameters[index], path)) or null(leaf)
                for index, path, leaf in derivative.parameter_floats
            ]
            self.reverse.ret(self.reverse.emit(MAKE_TUPLE, *results))
        for node in self.residuals.deferred:
            assert isinstance(node, Apply) and node.graph
            node.graph.body.remove(node)

    def steps(self, region: Graph) -> list[Apply]:
        """The region's own nodes, without their mirrors. A region that diverges is left alone."""
        if region not in self._steps:
            self._steps[region] = list(region.body) if endings(region) else []
        return self._steps[region]

    def mirror_region(self, region: Graph) -> None:
        for node in self.steps(region):
            if self.activity.touches_shadows(node):
                self._touching_shadows.add(node)
            if rule := self.derivatives.rules.get(node.op):
                self._rules[node] = rule
                self.forward.position = node.position
                with self.forward.inside(region, node if node.op.terminates else node.next):
                    rule.mirror(self, node)
            if region.owner and node in self.derivatives.to_reverse:
                self.derivatives.to_reverse.add(region.owner)

    def touches_shadows(self, node: Apply) -> bool:
        return node in self._touching_shadows

    def reverse_steps(self, steps: Sequence[Apply]) -> None:
        for node in reversed(steps):
            values = (node, *node.results)
            needed = node.op.terminates or node in self.derivatives.to_reverse
            if needed or any((v, p) in self.adjoints for v in values for p in leaves(v.type)):
                self.reverse.position = node.position
                calls = len(self.reversed_calls)
                self._rules[node].reverse(self, node)
                runs_once = self.derivative.forward is self.activity.function
                if len(self.reversed_calls) > calls and not runs_once:
                    self.residuals.note_call(self.reversed_calls.get(node, node))

    @contextmanager
    def reversing(self, region: Graph, reverse: Graph) -> Iterator[dict[Location, Node]]:
        """Builds the reverse of `region`. The mapping ends up with what it adds to other values."""
        outer, self.adjoints = self.adjoints, {}
        with self.reverse.inside(reverse), self.residuals.region(region):
            yield self.adjoints
        self.adjoints = outer

    def shadow(self, value: Node) -> Node:
        """The shadow of a value in the forward sweep."""
        return self.shadows.get(value) or null(value.type)

    def set_shadow(self, value: Node, shadow: Node) -> None:
        shadow.name = shadow_name(value)
        self.shadows[value] = shadow

    def restore_shadow(self, value: Node) -> Node:
        return self.restore(self.shadow(value))

    def take(self, value: Node) -> Adjoint:
        """The finished adjoint of a value whose definition has been reached."""
        paths = [path for path in leaves(value.type) if (value, path) in self.adjoints]
        return {path: self.adjoints.pop((value, path)) for path in paths}

    def take_float(self, value: Node) -> Node | None:
        return self.adjoints.pop(whole(value), None)

    def add(self, value: Node, adjoint: Adjoint) -> None:
        for path, amount in adjoint.items():
            self.add_at((value, path), amount)

    def add_at(self, location: Location, amount: Node) -> None:
        if self.activity.is_active_at(location):
            earlier = self.adjoints.get(location)
            self.adjoints[location] = self.reverse.emit(ADD, earlier, amount) if earlier else amount

    def if_shadowed(
        self, builder: Builder, value: Node, shadow: Node, body: Callable[[], Sequence[Node]]
    ) -> list[Node]:
        """Builds `body` so that it runs only if `shadow`, the shadow of `value`, is not `NULL`."""
        if self.activity.may_lack_shadow(value):
            return unless_null(builder, shadow, body)
        return list(body())
