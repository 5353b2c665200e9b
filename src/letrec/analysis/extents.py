"""The extents of arrays, and the integers and booleans, that are the same in every run.

This is conditional constant propagation (Wegman and Zadeck) over the whole program. It starts from
nothing being reached, so a loop or a recursion that keeps a shape is seen to keep it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from letrec.analysis.moves import (
    Holder,
    Location,
    Move,
    Path,
    all_leaves,
    leaves_in,
    moves,
    slots_within,
    with_slots,
)
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import named_graph, producer
from letrec.ir.types import Array, Scalar, Tuple, Type
from letrec.primitives import array
from letrec.primitives.derivative import (
    ANCHOR,
    CARRIER,
    DIRECTION,
    FROZEN,
    GRADIENT,
    JVP,
    VARIES,
    Keeping,
    Sparse,
)
from letrec.primitives.failure import CHECK
from letrec.primitives.pullback import PULL
from letrec.primitives.replay import RECORD, REPLAY
from letrec.primitives.scalar import SELECT, Elementwise

Shape = tuple[int | None, ...]
"""The extents of an array, or the one value of a scalar. None is whatever the run gives."""


def origin_of_extent(value: Node, axis: int) -> Node | tuple[Node, int] | None:
    """What an extent of a new array or a view equals: an integer, or an axis of another array."""
    source = producer(value)
    return source.op.extent(source, value, axis) if source and source.op.extent else None


def _unknown(leaf: Type) -> Shape:
    return (None,) * (leaf.rank if isinstance(leaf, Array) else 1)


def _is_followed(type_: Type) -> bool:
    return isinstance(type_, Array) or (isinstance(type_, Scalar) and not type_.is_float)


class Extents:
    """What holds in every run of `entry` whose arguments have the `assumed` shapes."""

    def __init__(self, entry: Graph, assumed: Mapping[Location, Shape] = {}) -> None:
        self.reached: dict[Apply, Graph] = {}
        """The nodes that can run, with their functions. The bodies of kernels are left out."""
        self._facts: defaultdict[Holder, dict[Path, Shape]] = defaultdict(dict)
        self._readers: defaultdict[Holder, dict[Graph, None]] = defaultdict(dict)
        self._left: set[Apply] = set()
        self._entered: set[Graph] = set()
        self._todo: dict[Graph, None] = {}
        for location, leaf in leaves_in(with_slots(entry.parameters)):
            self._join(*location, assumed.get(location, _unknown(leaf)))
        self._enter(entry)
        while self._todo:
            self._function = self._todo.popitem()[0]
            self._run(self._function)

    def at(self, location: Location) -> Shape | None:
        """What is known of a leaf, or None if no run gives it a value."""
        holder, path = location
        if not isinstance(holder, Constant):
            return self._facts[holder].get(path)
        leaf = all_leaves(holder.type)[path]
        is_known = holder.value is not NULL and _is_followed(leaf)
        return (int(holder.value),) if is_known else _unknown(leaf)

    def shape(self, value: Node) -> Shape:
        """What is known of a value that is an array or a scalar."""
        return self.at((value, (value.type.key,))) or _unknown(value.type)

    def number(self, value: Node) -> int | None:
        """The value of an integer or boolean, if it has only one."""
        is_number = isinstance(value.type, Scalar) and not value.type.is_float
        return self.shape(value)[0] if is_number else None

    def _enter(self, function: Graph) -> None:
        if function not in self._entered:
            self._entered.add(function)
            self._todo[function] = None
            for parameter in function.parameters:
                self._readers[parameter][function] = None

    def _join(self, holder: Holder, path: Path, shape: Shape) -> None:
        facts = self._facts[holder]
        old = facts.get(path)
        if old is not None and old != shape:
            shape = tuple(a if a == b else None for a, b in zip(old, shape, strict=True))
        if old != shape:
            facts[path] = shape
            self._todo.update(self._readers.get(holder, ()))

    def _forget(self, holders: Iterable[Holder]) -> None:
        for location, leaf in leaves_in(holders):
            self._join(*location, _unknown(leaf))

    def _move(self, move: Move) -> None:
        if not isinstance(move.source, Node):
            self._readers[move.source][self._function] = None
        for taken, put, leaf in move.paths():
            if _is_followed(leaf) and (shape := self.at((move.source, taken))) is not None:
                self._join(move.receiver, put, shape)

    def _run(self, graph: Graph) -> None:
        """Follow a body as far as control can get."""
        for node in graph.body:
            self.reached[node] = self._function
            op, passed = node.op, moves(node, self._function)
            if op is REPEAT:
                for variable in node.attr.regions[0].parameters:
                    self._readers[variable][self._function] = None
            for move in passed or ():
                self._move(move)
            if op is IF or op is LOOP or op is BLOCK:
                test = self.number(node.args[0]) if op is IF else None
                for region in node.regions if test is None else [node.regions[not test]]:
                    self._run(region)
                if node not in self._left:
                    return
            elif op is EXIT:
                self._left.add(node.attr)
            elif op is CHECK and self.number(node.args[0]) == 0:
                return
            elif passed is None:
                self._evaluate(node)
            elif op is CALL:
                self._enter(named_graph(node.args[0]))  # type: ignore[arg-type]
            # A number that no run has given yet must not be taken for an unknown one.
            if any(map(self._is_awaited, (node, *node.results))):
                return

    def _is_awaited(self, value: Node) -> bool:
        return _is_followed(value.type) and not self._facts[value]

    def _evaluate(self, node: Apply) -> None:
        op, values = node.op, (node, *node.results)
        if isinstance(op, Elementwise):
            if _is_followed(node.type):
                self._join(node, (node.type.key,), (self._compute(node),))
        elif op is array.EXTENT:
            self._join(node, (node.type.key,), (self.shape(node.args[0])[node.attr],))
        elif op.extent:
            for value in values:
                if isinstance(value.type, Array):
                    shape = tuple(self._extent(value, axis) for axis in range(value.type.rank))
                    self._join(value, (value.type.key,), shape)
                else:
                    self._forget([value])
        elif op is RECORD or isinstance(node.attr, Keeping):
            self._record(node)
        elif op in (GRADIENT, JVP):
            self._differentiate(node)
        elif op in (FROZEN, CARRIER, REPLAY):
            self._move(Move(self._call(node), node))
        elif op in (VARIES, ANCHOR, DIRECTION, PULL):
            self._forget([node])
        else:
            self._assume_anything(node)

    def _compute(self, node: Apply) -> int | None:
        numbers = list(map(self.number, node.args))
        if node.op is SELECT:
            test, a, b = numbers
            return (a if test else b) if test is not None or a == b else None
        if None in numbers:
            return None
        assert node.op.meaning
        args = [arg.type.dtype.type(n) for arg, n in zip(node.args, numbers, strict=True)]  # type: ignore[attr-defined]
        try:
            with np.errstate(all="ignore"):
                return int(node.op.meaning(node, *args))
        except ValueError:  # an integer to a negative power
            return None

    def _extent(self, value: Node, axis: int) -> int | None:
        origin = origin_of_extent(value, axis)
        if isinstance(origin, tuple):
            return self.shape(origin[0])[origin[1]]
        return self.number(origin) if origin else None

    def _call(self, node: Apply) -> Graph:
        function = named_graph(node.args[0])
        assert function
        self._enter(function)
        for arg, parameter in zip(node.args[1:], function.parameters, strict=False):
            self._move(Move(arg, parameter))
        return function

    def _differentiate(self, node: Apply) -> None:
        """It is a call, and each derivative has the shapes of what it belongs to."""
        function, args = self._call(node), node.args[1:]
        if not isinstance(pair := node.type, Tuple):
            self._forget([node])
            return
        self._move(Move(function, node, put=(pair.key, 0)))
        if node.op is GRADIENT:
            for position, index in enumerate(node.attr):
                self._move(Move(args[index], node, put=(pair.key, 1, pair.items[1].key, position)))
        elif isinstance(node.attr, Sparse):
            self._forget([node])
        else:
            self._move(Move(function, node, (pair.items[0].key, 0), (pair.key, 1)))

    def _record(self, node: Apply) -> None:
        """It is a call, and the copies have the shapes of the arguments."""
        function = self._call(node)
        if isinstance(pair := node.type, Tuple):
            self._move(Move(function, node, put=(pair.key, 0)))
            kept = pair.items[1]
            assert isinstance(kept, Tuple)
            for index in range(len(kept.items)):
                self._move(Move(node.args[index + 1], node, put=(pair.key, 1, kept.key, index)))
            if node.op is GRADIENT:
                self._move(Move(function, node, put=(pair.key, 2, pair.items[2].key, 1)))

    def _assume_anything(self, node: Apply) -> None:
        values: list[Node] = [node, *node.results]
        for function in filter(None, map(named_graph, node.args)):
            self._enter(function)
            values += function.parameters
        self._forget(values)
        changed = [*values, *node.args] if node.op.effect & Effect.WRITE else values
        if not all(isinstance(value.type, Scalar | Array) for value in changed):
            self._forget(slots_within(value.type for value in changed))
