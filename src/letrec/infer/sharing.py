"""Which objects a program must keep coherent with Python's, and where its turns are.

A program that only reads, waits for nothing and runs none of the user's Python code has neither.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.effects import assigned_fields
from letrec.analysis.polling import gives_up, is_endless, polled_exits, raises_if_true
from letrec.analysis.type_properties import TypeProperties, heaps_within, is_visible
from letrec.frontend.ops import Function
from letrec.host.bindings import Binding, EmptyCache, OwnAttribute
from letrec.host.reflection import has_loose_attributes
from letrec.host.sharing import Pinning, Sharing, Turn
from letrec.host.standins import class_in_python, stand_in_for
from letrec.infer.lookups import plan_lookups
from letrec.infer.program import Program, Specialization
from letrec.ir.builder import constant
from letrec.ir.components import reachable
from letrec.ir.control import IF, LOOP
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph, subtree
from letrec.ir.types import BOOL, NONE, Array, Heap, List, Record, Type, parts
from letrec.primitives.array import MATMUL
from letrec.primitives.derivative import CUSTOM, REQUESTS, Keeping
from letrec.primitives.foreign import draws
from letrec.primitives.heap import GET_FIELD, GET_ITEM, field_of, is_volatile
from letrec.primitives.host import CALL_HOST, may_write_arrays
from letrec.primitives.replay import CHECKPOINT, RECORD, REPLAY
from letrec.primitives.scalar import INVERT
from letrec.primitives.sharing import IS_INTERRUPTED, TURN, VISIT

_Field = tuple[Heap, str]
_REPEATING = CUSTOM | {CHECKPOINT, RECORD, REPLAY}
"""What runs a function more than once, and needs the same of it each time."""
_DERIVING = REQUESTS | _REPEATING


def plan_sharing(program: Program, reached: Sequence[Specialization]) -> Sharing:
    """Mark the volatile fields and the turns of a typed program, whose entry is the last."""
    return _Planner(program, reached).plan()


def _held(types: Iterable[Type]) -> list[Heap]:
    return [part for type_ in types for part in parts(type_) if isinstance(part, Heap)]


def _reads(nodes: Iterable[Apply]) -> set[_Field]:
    return set(filter(None, (field_of(node) for node in nodes if node.op.has(Role.READ))))


class _Planner:
    def __init__(self, program: Program, reached: Sequence[Specialization]) -> None:
        self.program, self.reached, self.entry = program, reached, reached[-1].graph
        self.nodes = {s.graph: list(s.graph.walk()) for s in reached}
        self.everything = [node for nodes in self.nodes.values() for node in nodes]
        self.callbacks = [node for node in self.everything if may_write_arrays(node)]
        variables = (n for b, n in program.externals.items() if type(b) is not EmptyCache)
        self.roots = [parameter.type for parameter in self.entry.parameters[1:]]
        self.roots += [program.globals.fields[name] for name in variables]
        self.roots += [arg.type for node in self.callbacks for arg in node.args]
        self.shared = {program.globals, *heaps_within(self.roots, but_columns=True)}
        self.types = TypeProperties()
        self.exits: dict[Apply, list[Graph]] = {}
        self.waiting = self._find_waiting()

    def plan(self) -> Sharing:
        program = self.program
        assigned = assigned_fields(self.nodes)
        mutated = frozenset(heap for heap, _ in assigned)
        written = {
            (heap, name)
            for heap, name in assigned
            if heap in self.shared and (is_visible(heap, name) or _is_frozen_record(heap))
        }
        is_watching = bool(self.callbacks or self.waiting)
        if is_watching:
            program.choices.watch_outside(program.inputs.has_closures, program.has_folded_data)
        takes_turns, defers = is_watching or bool(written), IS_INTERRUPTED in program.called
        keyed = {node.args[0].type for node in self.everything if node.op is VISIT}
        volatile = self._volatile(written, is_watching) if takes_turns else set()
        for heap, name in volatile:
            heap.volatile |= {*heap.fields} if stand_in_for(heap.cls) else {name}
        keyed_heaps = frozenset(heap for heap in self.shared & keyed if is_watching)
        for heap in keyed_heaps:
            heap.volatile |= {*heap.fields}
        if volatile or keyed:
            self._place_visits(keyed_heaps)
        requests = (node for node in self.everything if node.op in _DERIVING)
        taken = {arg.type for node in requests for arg in node.args} - {program.globals}
        lazy = plan_lookups(self.entry, self.everything, not (takes_turns or defers), taken)
        if not (takes_turns or defers):
            return Sharing(mutated=mutated, lazy=lazy)
        deriving = self._under(lambda node: node.op in _DERIVING)
        repeating = self._under(lambda node: node.op in _REPEATING or type(node.attr) is Keeping)
        pinned = self._pinned(deriving, repeating) & volatile
        for heap, name in volatile - pinned:
            heap.flags |= {*heap.fields} if stand_in_for(heap.cls) else {name}
        # A turn could not read such a field again, and would then lose another thread's write.
        is_atomic = any(self._is_structure(*field) for field in pinned & written)
        barred = deriving if is_atomic else repeating
        self._place_turns(deriving, repeating, barred, takes_turns, defers)
        if written:
            self._place_turns_at_draws(deriving, barred)
        return Sharing(
            frozenset(written),
            takes_turns,
            mutated,
            defers,
            {name: binding for binding, name in program.externals.items()},
            frozenset(pinned),
            keyed_heaps,
            self._beside_dicts() if written else frozenset(),
        )

    def _beside_dicts(self) -> frozenset[Heap]:
        heaps = (x for x in self.shared - {self.program.globals} if isinstance(x.cls, type))
        classes = {heap: class_in_python(heap.cls) for heap in heaps}
        has_dicts = any(issubclass(cls, dict) for cls in classes.values())
        return frozenset(x for x, cls in classes.items() if has_dicts and has_loose_attributes(cls))

    def _under(self, is_chosen: Callable[[Apply], bool]) -> set[Graph]:
        named = (
            named_graph(arg) for node in filter(is_chosen, self.everything) for arg in node.args
        )
        return set(functions(*filter(None, named)))

    def _users_recursions(self) -> list[Specialization]:
        groups = call_groups(self.entry)
        graphs = {graph for group in groups if is_recursive(group) for graph in group}
        return [
            s
            for s in self.reached
            if s.graph in graphs and isinstance(s.body, Function) and not s.body.in_library
        ]

    def _find_waiting(self) -> set[Apply | Graph]:
        """The loops that poll, and the recursive searches that give up when a flag says so."""
        captured = {
            parameter
            for s in self.reached
            if self.program.is_closure(s.body)
            for parameter in s.graph.parameters[1 : 1 + getattr(s.body, "hidden", 0)]
        }

        def is_outside(value: Node) -> bool:
            if isinstance(value, Parameter):
                return value in captured and value.type is BOOL
            field = field_of(value) if isinstance(value, Apply) else None
            return bool(field and field[0] in self.shared and is_visible(*field))

        def is_flag(test: Node) -> bool:
            while isinstance(test, Apply) and test.op is INVERT:
                test = test.args[0]
            return is_outside(test) and not (
                isinstance(test, Apply) and test.args[0].type not in self._settings(lists=False)
            )

        tests = self.program.users_tests
        loops = (node for node in self.everything if node in self.program.users_loops)
        self.exits = {loop: polled_exits(loop, tests, is_outside) for loop in loops}
        found: set[Apply | Graph] = {x for x, arms in self.exits.items() if arms or is_endless(x)}
        flagged = [
            (s, node)
            for s in self.reached
            for node in self.nodes[s.graph]
            if node.op is IF and node.args[0] in tests and is_flag(node.args[0])
        ]
        if giving_up := {s.graph for s, node in flagged if not s.order and gives_up(node)}:
            found.update(s.graph for s in self._users_recursions() if s.graph in giving_up)
        # `if not ready: raise` is a check of the arguments, and no way to stop.
        if cancelling := {
            s.graph for s, node in flagged if is_outside(node.args[0]) and raises_if_true(node)
        }:
            for loop in self.exits:
                called = (named_graph(arg) for node in subtree(loop) for arg in node.args)
                if not cancelling.isdisjoint(functions(*filter(None, called))):
                    found.add(loop)
        return found

    def _settings(self, lists: bool) -> set[Heap]:
        """The types of which a call has a few objects, and not one for each item of its data."""

        def few(types: Iterable[Type]) -> list[Heap]:
            found = (heap for heap in _held(types) if not self.types.recursive(heap))
            return [heap for heap in found if lists or isinstance(heap, Record)]

        def inner(heap: Heap) -> list[Heap]:
            is_container = isinstance(heap, List) or stand_in_for(heap.cls)
            return [] if is_container else few(heap.fields.values())

        return {self.program.globals, *reachable(few(self.roots), inner)}

    def _volatile(self, written: set[_Field], is_watching: bool) -> set[_Field]:
        """A callback may change anything. For others, reading all data again is too dear."""
        read = {f for f in _reads(self.everything) if f[0] in self.shared and is_visible(*f)}
        for binding, name in self.program.externals.items():
            if type(binding) not in (Binding, OwnAttribute):
                read.discard((self.program.globals, name))
        if self.callbacks:
            return read
        settings = self._settings(lists=is_watching)
        return {
            (heap, name)
            for heap, name in read
            if (heap, name) in written
            or (heap in settings and (is_watching or _is_setting(heap, name)))
        } | {field for field in written if stand_in_for(field[0].cls)}

    def _is_structure(self, heap: Heap, name: str) -> bool:
        """Whether derivatives may keep a shadow of what is there."""
        is_plain = isinstance(heap, Record) and not self.types.needs_counting(heap.fields[name])
        return not is_plain and self.types.differentiable(heap.fields[name])

    def _pinned(self, deriving: set[Graph], repeating: set[Graph]) -> set[_Field]:
        def reads(graphs: set[Graph]) -> set[_Field]:
            return _reads(node for graph in graphs for node in self.nodes.get(graph, ()))

        smooth = {(h, n) for h, n in reads(deriving) if self.types.differentiable(h.fields[n])}
        pinned = smooth | reads(repeating)
        # The state of a generator is written for its effect, and has to follow other users' draws.
        return {f for f in pinned if not stand_in_for(f[0].cls) or self._is_structure(*f)}

    def _place_visits(self, keyed: frozenset[Heap]) -> None:
        """A read that nothing uses would be removed, and with it the test of its type."""
        used = {arg for node in self.everything for arg in node.args}
        for node in self.everything:
            assert node.graph
            if node.op is VISIT and node.args[0].type not in keyed:
                node.graph.body.remove(node)
            elif node.op in (GET_FIELD, GET_ITEM) and node not in used and is_volatile(node):
                node.graph.body.insert(Apply(VISIT, node.args, None, NONE, node.position), node)

    def _place_turns(
        self,
        deriving: set[Graph],
        repeating: set[Graph],
        barred: set[Graph],
        takes_turns: bool,
        defers: bool,
    ) -> None:
        # Text alone is not worth the conversion of a whole dict.
        has_tables = any(heap.volatile for heap in self.shared if stand_in_for(heap.cls))
        is_cheap = bool(self.callbacks) or not has_tables
        for graph, nodes in self.nodes.items():
            pinning = Pinning.KEEP if graph in deriving else Pinning.NONE
            for node in nodes:
                if may_write_arrays(node):
                    turn = Turn(Pinning.FORBID if pinning else pinning, catches=True)
                    node.attr = replace(node.attr, turn=turn)
                elif node.op is IF and node.args[0].is_call(IS_INTERRUPTED) and graph in repeating:
                    node.args = [constant(False)]
                elif graph in barred:
                    pass
                elif node.op is LOOP and node in self.program.users_loops:
                    catches = defers and self.program.users_loops[node]
                    node.attr = Turn(pinning, catches, node in self.waiting)
                    for arm in self.exits[node]:
                        last = Apply(TURN, [], replace(node.attr, is_final=True), NONE)
                        arm.body.insert(last, arm.body.first)
                elif node.op is CALL_HOST and node.attr.may_block and takes_turns and is_cheap:
                    node.attr = replace(node.attr, turn=Turn(pinning, catches=True))
        for s in self._users_recursions():
            # A turn would keep products from being batched, and a walk over data ends by itself.
            steps = (node for graph in functions(s.graph) for node in self.nodes.get(graph, ()))
            waits = s.graph in self.waiting
            if s.graph not in barred and (waits or all(node.op is not MATMUL for node in steps)):
                pinning = Pinning.KEEP if s.graph in deriving else Pinning.NONE
                first = Apply(TURN, [], Turn(pinning, defers and s.catching, waits), NONE)
                s.graph.body.insert(first, s.graph.body.first)

    def _place_turns_at_draws(self, deriving: set[Graph], barred: set[Graph]) -> None:
        """Waiting for a generator's lock lets other threads in."""
        for graph in self.nodes.keys() - barred:
            turn = Turn(Pinning.KEEP if graph in deriving else Pinning.NONE, catches=True)
            for node in filter(draws, self.nodes[graph]):
                assert node.graph
                node.graph.body.insert(Apply(TURN, node.args[:1], turn, NONE), node)


def _is_frozen_record(heap: Heap) -> bool:
    """A `cached_property` or `object.__setattr__` assigns even to a frozen dataclass."""
    is_class = isinstance(heap.cls, type) and not stand_in_for(heap.cls)
    return is_class and not issubclass(heap.cls, tuple)


def _is_setting(heap: Heap, name: str) -> bool:
    """Whether a field holds only numbers and text, which are cheap to read again."""
    held = parts(heap.fields[name])
    return not stand_in_for(heap.cls) and not any(isinstance(p, Heap | Array) for p in held)
