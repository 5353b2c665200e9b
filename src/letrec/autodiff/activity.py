"""What one gradient depends on, and what its function may write.

A location is active if its value may depend on a differentiated argument. An active float has an
adjoint, and an active reference a shadow. Writing an active value into an array makes every name
for that array active, back to its allocation.

Arguments are taken not to share what is written, which the gradient checks on entry.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from letrec.analysis.buffers import Buffers
from letrec.analysis.moves import Holder, Location, Path, Slot, accessed_slot, slots, type_of, whole
from letrec.autodiff.arguments.links import Links
from letrec.autodiff.arguments.plan import Plan, is_generator
from letrec.autodiff.flow import Flow, callees, influence, locations
from letrec.autodiff.leaves import is_float, leaves
from letrec.autodiff.replay.callbacks import refuse_hidden_reads
from letrec.autodiff.single_exit import endings, single_exit
from letrec.autodiff.walks.places import Places
from letrec.dataclass import dataclass
from letrec.errors import CompileError
from letrec.ir.components import reachable
from letrec.ir.control import EXIT
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import NONE, Array, Heap, Scalar, Type
from letrec.primitives.array import ZEROS, written_arrays
from letrec.primitives.derivative import CUSTOM, CUSTOM_VJP, FROZEN, NO_DERIVATIVE, PUSH, TAKE
from letrec.primitives.heap import field_of
from letrec.primitives.host import CALL_HOST
from letrec.primitives.replay import CALLS
from letrec.transforms.families import separate

_NO_SLOPE = (
    "call it in a function that has a `custom_jvp` rule or, to hold its result constant, "
    "pass its arguments through `stop_gradient`"
)


def has_derivative(location: Location, leaf: Type) -> bool:
    return isinstance(leaf, Scalar | Array) and leaf.is_float


@dataclass(frozen=True)
class _Inside:
    """In the search for what is active: an active value is written into what is here."""

    location: Location


class Activity:
    """The analysis of `function`, differentiated by the parameters at `indices`.

    It works on a `copy` of each function that is called, and speaks of their nodes.
    """

    def __init__(
        self,
        function: Graph,
        indices: Collection[int],
        copy: Callable[[Graph], Graph] = single_exit,
    ) -> None:
        copies: dict[Graph, Graph] = {}
        reachable([function], lambda original: callees(copies.setdefault(original, copy(original))))
        separate(function, copies)
        self.original = function
        self.function = copies[function]
        self.flow = flow = Flow(copies)
        self.backward_rules = [n.attr.split(n)[0][2] for n in flow.custom if n.op is CUSTOM_VJP]
        self.buffers = Buffers([*copies.values(), *flow.passive])
        parameters = self.function.parameters
        self.varied = Places(parameters[index] for index in indices)
        self.fixed = Places(p for index, p in enumerate(parameters) if index not in indices)
        for holder in self.varied.holders + self.fixed.holders:
            if isinstance(holder, Slot):
                flow.add_slot(holder)

        self.plan = Plan.among(parameters)
        self.links = Links([parameters[i] for i in indices], self.varied, self.fixed, self.plan)
        seeds: list[Hashable] = [
            at
            for at, leaf in (self.varied.leaves | self.links.outer).items()
            if has_derivative(at, leaf) and not is_generator(getattr(at[0], "owner", None))
        ]
        self._active = set(reachable(seeds, self._activated_by))
        for node in flow.marked:
            node.attr.is_set |= self.is_active(node.args[0])
        self.receivers = self.fixed.sharing(lambda at, _: _Inside(at) in self._active)
        """The parts of the other arguments that need shadows, since active values go into them."""

        self.written = self.flow.sources(
            whole(target) for target in flow.writes if not self.buffers.is_initialized(target)
        )
        """Every location from which a reference may go on to be written through."""
        self.reshaped = self.flow.sources(flow.reshaped)
        self._changing = self.flow.destinations(self.written)
        self._absent = self.flow.destinations(flow.nulls)
        self._unshadowed = self._absent | self.flow.destinations(self._lacking_shadows())

        self.mutators = self._find_mutators(copies.values())
        """The functions that write active memory which their callers may see."""
        self.is_undone = False
        """Whether a reverse sweep that has been built puts back elements of its arrays."""

    def assume_called_by(self, outer: "Activity") -> None:
        """Takes in what may be overwritten between the two sweeps of a passive function."""
        pairs = zip(self.original.parameters, self.function.parameters, strict=True)
        given = [
            (copy, path)
            for original, copy in pairs
            for path in leaves(copy.type)
            if (original, path) in outer._changing
        ]
        held = [at for at in outer._changing if isinstance(at[0], Slot)]
        self._changing |= self.flow.destinations([*given, *held])
        self.flow.assigned |= outer.flow.assigned

    def admit_null_tangents(self) -> None:
        self._unshadowed |= self.flow.destinations(self.varied.leaves)

    def _activated_by(self, vertex: Hashable) -> Iterator[Hashable]:
        if isinstance(vertex, _Inside):
            yield vertex.location
            yield from map(_Inside, self.flow.back.get(vertex.location, ()))
        else:
            yield from self.flow.influences.get(vertex, ())
            yield from map(_Inside, self.flow.written_into.get(vertex, ()))

    def _lacking_shadows(self) -> Iterator[Location]:
        yield from (location for location in self.fixed.leaves if location not in self.receivers)
        yield from Places(self.flow.custom).leaves
        for location in self.flow.onward:
            holder, path = location
            if location not in self._active and isinstance(leaves(type_of(holder))[path], Array):
                yield location

    def meets_opaque(self) -> Apply | None:
        """A node without a derivative that an active value goes into."""
        for node in self.flow.opaque:
            if any(map(self.is_active, (node, *node.results, *node.args))):
                rounds = node.op is CALL_HOST and node.attr.function is round
                if not (rounds and self._only_decides(node)):
                    return node
        return None

    def require_derivatives(self) -> None:
        """Refuses an active value that goes where its derivative cannot follow."""
        if node := self.meets_opaque():
            what = node.attr if node.op in (CALL_HOST, NO_DERIVATIVE) else node.op
            raise CompileError(f"`{what}` has no derivative", node.position, _NO_SLOPE)
        self._refuse_halves()
        self._refuse_text()
        if self.receivers:
            refuse_hidden_reads(self)
        for node in self.flow.custom:
            if node.op is FROZEN and self._writes_active(node):
                raise CompileError(
                    "a function that a solver calls must not write a value that is being "
                    "differentiated to an array or object from outside it",
                    node.position,
                    "let it make a new array, and return that",
                )
            if node.op is not FROZEN and self.captures_active(node):
                raise CompileError(
                    f"`{node.attr}` captures a value that is being differentiated, and its rule "
                    "gives derivatives only by its arguments",
                    node.position,
                    "pass that value as an argument, or through `stop_gradient`",
                )
            if self._writes_active(node):
                raise CompileError(
                    f"`{node.attr}` has a rule of its own, and so must not write to an array or "
                    "object that is being differentiated",
                    node.position,
                    "let it write to a copy, and return that",
                )
            if self.is_active(node) and self._leaks(node):
                raise CompileError(
                    f"`{node.attr}` has a rule of its own, so the floats that it writes have no "
                    "derivative, but the result is computed from them",
                    node.position,
                    "let it return them, or read them through `stop_gradient`",
                )

    def written_by(self, graphs: Iterable[Graph]) -> set[Location]:
        """Every location from which an array may go on to be written by these functions."""
        return self.flow.sources(whole(x) for n in nodes_in(graphs) for x in written_arrays(n))

    def _leaks(self, custom: Apply) -> bool:
        """Whether the value depends on a float that a function with rules stores on the side."""
        (primal, *_), operands, _ = custom.attr.split(custom)
        arrays, assigned = self.written_by(functions(primal)), self.flow.slots_written([primal])
        stored = [
            at
            for at, leaf in Places(operands).leaves.items()
            if has_derivative(at, leaf) and (at in arrays or at[0] in assigned)
        ]
        return self.reaches_value(self.flow.sources(stored), avoiding=custom)

    def reaches_value(self, start: Iterable[Location], avoiding: Node | None = None) -> bool:
        """Whether the function's value would have a derivative by any of these."""

        def onward(vertex: Hashable) -> Iterable[Hashable]:
            is_avoided = isinstance(vertex, tuple) and vertex[0] is avoiding
            return () if is_avoided else self._activated_by(vertex)

        reached = set(reachable(list[Hashable](start), onward))
        return any(at in reached for at, _ in locations(self.function) if at[1][1] == 0)

    def exposers(self) -> set[Apply]:
        """The nodes that put an active value where the caller's other names can reach it."""
        outside, types = self.flow.destinations(self.receivers), set(self.receivers.values())
        return {
            node
            for node in nodes_in(self.flow.copies.values())
            if any(whole(array) in outside for array in written_arrays(node))
            or (self._changes_active_slot(node) and node.args[0].type in types)
        }

    def _only_decides(self, value: Apply) -> bool:
        """Whether a number is only compared, so that its slope cannot matter."""
        made: set[Node] = {value}
        for node in nodes_in(self.flow.copies.values()):
            if made.isdisjoint(node.args):
                continue
            if node.op is EXIT:
                pairs = zip(node.args, node.attr.results, strict=True)
                made.update(result for arg, result in pairs if arg in made)
            elif node.op.effect or node.regions or node.op.terminates:
                return False
            elif getattr(node.type, "dtype", None) != "bool":
                made.update((node, *node.results))
        return True

    def _refuse_halves(self) -> None:
        for node in nodes_in(self.flow.copies.values()):
            for value in (node, *node.args, *node.results):
                if getattr(value.type, "dtype", None) == "float16" and self.is_active(value):
                    hint = "keep what is differentiated in float32 or float64"
                    raise CompileError("a float16 has no derivative", node.position, hint)

    def _refuse_text(self) -> None:
        """Strings are not followed, so any that is kept may be where a float is read from."""
        nodes = list(nodes_in(self.flow.copies.values()))
        hosts = [node for node in nodes if node.op is CALL_HOST]
        parsers = [node for node in hosts if node.attr.function is float]
        if not parsers:
            return
        kept = {
            arg for node in nodes if node.type is not NONE or node not in hosts for arg in node.args
        }
        for node in hosts:
            if node in kept and any(map(self.is_active, node.args)):
                raise CompileError(
                    "this float may be read from the text of a value being differentiated, "
                    "which has no derivative",
                    parsers[0].position,
                    "pass the value itself, or `stop_gradient` of it",
                )

    def captures_active(self, custom: Apply) -> bool:
        """Whether a function with its own rules reads active values that are not its arguments."""
        graphs, operands, _ = custom.attr.split(custom)
        captured = Places(operands[: custom.attr.fixed], self.flow.slots_used(graphs).__contains__)
        return not self._active.isdisjoint(captured.leaves.keys() - captured.objects.keys())

    def _writes_active(self, custom: Apply) -> bool:
        graphs, operands, _ = custom.attr.split(custom)
        written = self.flow.sources(map(whole, self.flow.written_by(graphs)))
        assigned = {s.owner for s in self.flow.slots_written(graphs) if self.is_active(s)}
        return any(
            at in written and (leaf in assigned if isinstance(leaf, Heap) else at in self._active)
            for at, leaf in Places(operands).leaves.items()
        )

    def _find_mutators(self, everything: Iterable[Graph]) -> set[Graph]:
        callers: defaultdict[Graph, list[Graph]] = defaultdict(list)
        direct = []
        for function in everything:
            for node in function.walk():
                shared = (a for a in written_arrays(node) if not self.buffers.is_local(a))
                if node.op in CALLS:
                    callers[self.flow.callee(node)].append(function)
                elif self._changes_active_slot(node) or any(map(self.has_shadow, shared)):
                    direct.append(function)
        return set(reachable(direct, callers.__getitem__))

    def _changes_active_slot(self, node: Apply) -> bool:
        if node.op in (PUSH, TAKE):
            return any(map(self.is_active, self.flow.pushed[node.attr]))
        changes = node.op.has(Role.WRITTEN) and field_of(node) is not None
        return changes and self.is_active(accessed_slot(node))

    def _active_leaves(self, holder: Holder) -> Iterator[tuple[Path, Type]]:
        for location, leaf in locations(holder):
            if influence(location, leaf) in self._active:
                yield location[1], leaf

    def is_active(self, holder: Holder) -> bool:
        return any(self._active_leaves(holder))

    def is_active_at(self, location: Location) -> bool:
        """Whether the float or array at `location` is active."""
        return location in self._active

    def floats(self, holder: Holder) -> dict[Path, Type]:
        """The leaves that have adjoints."""
        return {path: leaf for path, leaf in self._active_leaves(holder) if is_float(leaf)}

    def has_shadow(self, holder: Holder) -> bool:
        return not all(is_float(leaf) for _, leaf in self._active_leaves(holder))

    def touches_shadows(self, node: Apply) -> bool:
        """Whether `node` makes or changes a shadow."""
        if node.op in CALLS:
            target = self.flow.callee(node)
            return bool(endings(target)) and (target in self.mutators or self.has_shadow(target))
        if node.op in CUSTOM:
            return node.op is not FROZEN and self.is_active(node)
        if node.op.roles and Effect.ALLOCATE in node.op.effect and node.op is not ZEROS:
            return any(map(self.has_shadow, (node, *node.results, *written_arrays(node))))
        return self._changes_active_slot(node) or any(map(self.has_shadow, written_arrays(node)))

    def may_be_null(self, reference: Node) -> bool:
        """Whether the value itself may be `NULL`, as the shadows of an inner gradient may."""
        return whole(reference) in self._absent

    def may_lack_shadow(self, reference: Node) -> bool:
        return whole(reference) in self._unshadowed

    def may_change(self, array: Node, use: Apply) -> bool:
        """Whether the elements of `array` may be written by `use` or after it."""
        by_others = whole(array) in self._changing and not self.buffers.is_returned_by(array, use)
        return by_others or self.buffers.is_written_after(array, use)

    def is_changeable(self, location: Location, leaf: Type) -> bool:
        """Whether the array or object at a location may ever be written."""
        if isinstance(leaf, Heap):
            return not self.flow.assigned.isdisjoint(slots(leaf))
        return location in self._changing
