"""Giving a counted loop over elements a kernel that does all of its trips at once.

The loop must have no branch and no variable but its counter, and its indices must move by fixed
steps. A test of such indices changes at most once on the way, so a check that holds in the first
trip and the last holds in all. If one does not, or an array that is written overlaps another, the
kernel is skipped and the loop runs as it was written.
"""

from dataclasses import dataclass
from enum import Enum, auto

from letrec.ir.builder import Builder, constant
from letrec.ir.control import IF, LOOP, REPEAT
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, subtree
from letrec.ir.types import INT, Scalar, same_representation
from letrec.primitives import array, heap
from letrec.primitives import scalar as op
from letrec.primitives.failure import CHECK
from letrec.primitives.kernel import Into, emit_kernel
from letrec.transforms.scalar_rules import OVERFLOW_TESTS, number
from letrec.transforms.simplifier import identity
from letrec.transforms.simplify import simplify

_FEWEST_TRIPS = 24
"""Below this, the tests and the call cost more than the vectors save."""
_LARGEST_INDEX = 2**31
"""Integers below this in three trips have not wrapped round in any, nor changed sign by a cast."""

_ORDERINGS = frozenset({op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL})
_READS = frozenset({heap.GET_FIELD, heap.GET_ITEM, heap.LENGTH})


class _Role(Enum):
    FIXED = auto()
    STEPPING = auto()  # an integer that changes by the same amount in each trip
    DATA = auto()


def vectorize(entry: Graph) -> None:
    loops = [node for function in functions(entry) for node in function.walk() if node.op is LOOP]
    if found := list(filter(None, map(_ElementLoop.of, loops))):
        for loop in found:
            _Shortcut(loop).write()
        simplify(entry)


@dataclass
class _ElementLoop:
    node: Apply
    head: list[Apply]
    """What works out the number of `trips`."""
    trips: Node
    steps: list[Apply]
    roles: dict[Node, _Role]

    @classmethod
    def of(cls, loop: Apply) -> "_ElementLoop | None":
        (body,) = loop.regions
        *nodes, again = body.body
        branches = [node for node in nodes if node.regions]
        if len(loop.args) != 1 or number(loop.args[0]) != 0 or len(branches) != 1:
            return None
        (counter,), (branch,) = body.parameters, branches
        if not (same_representation(counter.type, INT) and _is_counted(branch, again, counter)):
            return None
        test = branch.prev
        assert test
        head, steps = nodes[: nodes.index(test)], nodes[nodes.index(branch) + 1 :]
        found = cls(loop, head, test.args[1], steps, {counter: _Role.STEPPING, test: _Role.DATA})
        for node in head + steps:
            if (role := found._role_of(node)) is None or test in node.args:
                return None
            found.roles[node] = role
        is_fixed = all(found.role(node) is _Role.FIXED and node.op is not CHECK for node in head)
        stores = any(node.op is array.STORE for node in steps)
        return found if is_fixed and stores and found.role(found.trips) is _Role.FIXED else None

    def role(self, value: Node) -> _Role:
        return self.roles.get(value, _Role.FIXED)

    def _role_of(self, node: Apply) -> _Role | None:
        roles = list(map(self.role, node.args))
        if node.op is array.LOAD or node.op is array.STORE:
            is_store = node.op is array.STORE
            place = roles[: len(roles) - is_store]
            moving = place.count(_Role.STEPPING)
            fits = _Role.DATA not in place and is_store <= moving <= 1 and len(place) > 1
            return _Role.DATA if fits and not (is_store and roles[-1] is _Role.STEPPING) else None
        if set(roles) <= {_Role.FIXED}:
            is_quiet = node.op.effect is Effect.NONE or node.op in _READS or node.op is CHECK
            return _Role.FIXED if is_quiet else None
        if node.op is CHECK:
            return _Role.FIXED if roles[0] is _Role.FIXED else None
        if not isinstance(node.op, op.Elementwise):
            return None
        if _Role.STEPPING not in roles:
            return _Role.DATA
        if _Role.DATA in roles:
            return None
        is_linear = roles.count(_Role.STEPPING) == 1
        if node.op in _ORDERINGS or node.op in OVERFLOW_TESTS:
            return _Role.FIXED if is_linear or node.op is not op.MULTIPLY_OVERFLOWS else None
        keeps_step = node.op in (op.ADD, op.SUBTRACT, op.NEGATIVE, op.SELECT, op.CAST)
        is_whole = isinstance(node.type, Scalar) and node.type.dtype in ("int64", "uint64")
        is_stepping = is_whole and (keeps_step or (node.op is op.MULTIPLY and is_linear))
        return _Role.STEPPING if is_stepping else None


def _is_counted(branch: Apply, again: Apply, counter: Node) -> bool:
    """Whether the loop goes on while `counter < n`, and adds one to it."""
    test = branch.prev
    if not (branch.op is IF and test is branch.args[0] and test.op is op.LESS):
        return False
    stays = [step for step in subtree(branch) if step.op.terminates and step.attr is branch]
    repeats = [step for step in subtree(branch) if step.op is REPEAT]
    if stays != [branch.regions[0].body.first] or repeats or branch.results:
        return False
    step = again.args[0] if again.op is REPEAT and again.attr.regions[0] is counter.graph else None
    if not (isinstance(step, Apply) and step.op is op.ADD and test.args[0] is counter):
        return False
    return step.args[0] is counter and number(step.args[1]) == 1


class _Shortcut:
    """Writes the tests and the kernel ahead of a loop, which then starts where they have got to."""

    def __init__(self, loop: _ElementLoop) -> None:
        assert loop.node.graph
        self.loop, self.builder = loop, Builder(loop.node.graph, loop.node, loop.node.position)
        self.samples: list[dict[Node, Node]] = [{}, {}, {}]
        """The values of the first trip, the second and the last."""
        self.views: dict[Apply, Node] = {}

    def write(self) -> None:
        builder, loop = self.builder, self.loop
        with builder.block() as self.done:
            for node in loop.head:
                self._sample(node)
            self.trips = self._first(loop.trips)
            self._require(builder.apply(op.GREATER_EQUAL, self.trips, _FEWEST_TRIPS))
            self._require(builder.apply(op.LESS, self.trips, _LARGEST_INDEX))
            counts = constant(0), constant(1), builder.apply(op.SUBTRACT, self.trips, 1)
            for values, count in zip(self.samples, counts, strict=True):
                values[loop.node.regions[0].parameters[0]] = count
            for node in loop.steps:
                if node.op is CHECK:
                    self._require(self._first(node.args[0]))
                elif node.op is array.LOAD or node.op is array.STORE:
                    self._access(node)
                elif loop.role(node) is not _Role.DATA:
                    self._sample(node)
            self._kernel()
            builder.exit(self.done, [self.trips])
        loop.node.args = [self.done.results[0]]

    def _require(self, test: Node) -> None:
        self.builder.branch(test, tuple, lambda: self.builder.exit(self.done, [constant(0)]))

    def _first(self, value: Node) -> Node:
        return self.samples[0].get(value, value)

    def _sample(self, node: Apply) -> None:
        builder, role = self.builder, self.loop.role
        moves = any(role(arg) is _Role.STEPPING for arg in node.args)
        copies = [
            builder.emit(
                node.op, *(known.get(a, a) for a in node.args), attr=node.attr, type=node.type
            )
            for known in self.samples[: 3 if moves else 1]
        ]
        first, last = copies[0], copies[-1]
        if moves and node.op in OVERFLOW_TESTS:
            self._require(builder.emit(op.INVERT, builder.emit(op.OR, first, last)))
        elif moves and node.op in _ORDERINGS:
            self._require(builder.emit(op.EQUAL, first, last))
        elif moves:
            low = -_LARGEST_INDEX if same_representation(node.type, INT) else 0
            for copy in copies:
                self._require(builder.emit(op.GREATER_EQUAL, copy, constant(low, node.type)))
                self._require(builder.emit(op.LESS, copy, constant(_LARGEST_INDEX, node.type)))
        for values, copy in zip(
            self.samples, copies if role(node) is _Role.STEPPING else [first] * 3, strict=True
        ):
            values[node] = copy

    def _access(self, node: Apply) -> None:
        """Makes a view of the elements that a load or a store visits."""
        builder, (source, *indices) = self.builder, _address(node)
        view, length = self._first(source), None
        for axis, index in reversed(list(enumerate(indices))):
            start = self._first(index)
            if self.loop.role(index) is _Role.STEPPING:
                length, step = self.trips, builder.emit(op.SUBTRACT, self.samples[1][index], start)
                self._require(builder.apply(op.NOT_EQUAL, step, 0))
                view = builder.emit(array.SLICE, view, start, length, step, attr=axis)
            elif axis or length:
                view = builder.emit(array.INDEX, view, start, attr=axis)
            else:
                view = builder.emit(array.SLICE, view, start, constant(1), constant(1), attr=0)
        for other, seen in self.views.items():
            is_same = list(map(identity, _address(other))) == list(map(identity, _address(node)))
            if array.STORE in (node.op, other.op) and not (is_same and other.op is array.LOAD):
                self._require(builder.emit(op.INVERT, builder.emit(array.OVERLAPS, view, seen)))
        self.views[node] = view

    def _kernel(self) -> None:
        role = self.loop.role
        stores = [node for node in self.views if node.op is array.STORE]
        work = [n for n in self.loop.steps if role(n) is _Role.DATA and n not in self.views]
        used = [*(arg for node in work for arg in node.args), *(store.args[-1] for store in stores)]
        inputs = {
            value: self.views[value]
            if isinstance(value, Apply) and value in self.views
            else self._first(value)
            for value in used
            if not isinstance(value, Constant) and value not in work
        }

        def body(*elements: Node) -> list[Node]:
            known = dict(zip(inputs, elements, strict=True))
            for node in work:
                args = [known.get(arg, arg) for arg in node.args]
                known[node] = self.builder.emit(
                    node.op, *args, attr=op.as_scalar(node), type=node.type
                )
            return [known.get(store.args[-1], store.args[-1]) for store in stores]

        targets = [self.views[store] for store in stores]
        emit_kernel(
            self.builder, [self.trips], list(inputs.values()), [Into()] * len(stores), body, targets
        )


def _address(access: Apply) -> list[Node]:
    return access.args[:-1] if access.op is array.STORE else access.args
