"""Checking Python's integers against 64 bits, where they have to fit.

A product that only goes into a remainder, a quotient, a mask, a shift or a comparison need not: the
whole formula becomes one `wide` node. Every other `exact` node becomes a check and an operation.
"""

from collections.abc import Sequence
from enum import IntEnum, auto

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import INT
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.integers import COMPARISONS, EXACT, TOO_BIG, WIDE, Steps, known_integer

_MOST_BITS = 512
_SMALL_FACTOR = 2**16
_LEAST = -(2**63)
_FAILURE = Failure(OverflowError, TOO_BIG)
_BITWISE = (op.AND, op.OR, op.XOR, op.INVERT, op.RIGHT_SHIFT)
_SECOND_FITS = (op.FLOOR_DIVIDE, op.REMAINDER, op.LEFT_SHIFT, op.RIGHT_SHIFT)


class _Growth(IntEnum):
    """How readily a formula passes 64 bits. Arithmetic on indices is left to range analysis."""

    NONE = auto()
    LINEAR = auto()
    FAST = auto()


_WORTH_WIDTH: dict[Primitive, _Growth] = {
    **dict.fromkeys((op.REMAINDER, op.AND), _Growth.LINEAR),
    **dict.fromkeys((op.FLOOR_DIVIDE, op.RIGHT_SHIFT, *COMPARISONS), _Growth.FAST),
}
"""The operations that bring a number back into range, and the growth at which they take it wide."""


def check_overflow(function: Graph) -> None:
    nodes = list(function.walk())
    if any(node.op is EXACT for node in nodes):
        _Widths(nodes).rewrite()


def _operation(node: Apply) -> Primitive:
    return node.attr if node.op is EXACT and node.args else node.op


def _may_be_wide(node: Apply) -> Sequence[Node]:
    return node.args[:1] if _operation(node) in _SECOND_FITS else node.args


class _Widths:
    def __init__(self, nodes: list[Apply]) -> None:
        self._nodes = nodes
        self._bits: dict[Node, int] = {}
        """For each value that may pass 64 bits, how many it needs at most."""
        self._growth: dict[Node, _Growth] = {}
        self._narrow: set[Node] = set()
        """The values that something needs in one word."""
        self._inside: set[Node] = set()
        """The parts of wide formulas. One that is also narrow is an operand of the formula."""
        for node in nodes:
            self._measure(node)
        self._roots = {node for node in reversed(nodes) if self._demand(node)}

    def _measure(self, node: Apply) -> None:
        carries = node.op in _BITWISE and any(arg in self._bits for arg in _may_be_wide(node))
        if (node.op is EXACT or carries) and 64 < (bits := self._most_bits(node)) <= _MOST_BITS:
            self._bits[node] = bits
            self._growth[node] = max(_own_growth(node), self._given_growth(node))

    def _size(self, value: Node) -> int:
        number = known_integer(value)
        return self._bits.get(value, 64) if number is None else number.bit_length() + 1

    def _most_bits(self, node: Apply) -> int:
        kind, sizes = _operation(node), list(map(self._size, _may_be_wide(node)))
        if kind is EXACT:
            return self._size(node)
        if kind is op.MULTIPLY:
            return sum(sizes)
        if kind is op.LEFT_SHIFT:
            count = known_integer(node.args[1])
            return max(sizes[0], 1) + (64 if count is None else count)
        if kind is op.REMAINDER or kind in COMPARISONS or _is_mask(node):
            return 64
        return max(sizes) + (node.op is EXACT)

    def _given_growth(self, node: Apply) -> _Growth:
        found = (self._growth.get(arg, _Growth.NONE) for arg in _may_be_wide(node))
        return max(found, default=_Growth.NONE)

    def _demand(self, node: Apply) -> bool:
        """Notes how a node needs its operands, and says whether it ends a wide formula."""
        is_needed = node in self._narrow or not _is_pure(node)
        if not (is_needed or node in self._inside):
            return False
        worth = _WORTH_WIDTH.get(_operation(node))
        is_root = is_needed and worth is not None and self._given_growth(node) >= worth
        wide = _may_be_wide(node) if is_root or not is_needed else ()
        for index, arg in enumerate(node.args):
            (self._inside if index < len(wide) and arg in self._bits else self._narrow).add(arg)
        return is_root

    def rewrite(self) -> None:
        for node in self._nodes:
            builder = Builder.ahead_of(node)
            if _is_pure(node) and node not in self._narrow:
                builder.graph.body.remove(node)
            elif node in self._roots and not self._narrow.issuperset(node.args):
                self._widen(builder, node)
            elif node.op is EXACT:
                _check(builder, node)

    def _widen(self, builder: Builder, root: Apply) -> None:
        parts, operands = self._formula(root)
        places = {value: place for place, value in enumerate([*operands, *parts])}
        steps = tuple(
            (_operation(part), tuple(places[arg] for arg in part.args)) if part.args else part.attr
            for part in parts
        )
        for part in parts:
            if _operation(part) is op.LEFT_SHIFT and known_integer(part.args[1]) is None:
                builder.emit(CHECK, _is_short_shift(builder, part, operands), attr=_FAILURE)
        formula = Steps(steps, max(map(self._size, parts)) + 1)
        pair = builder.emit(WIDE, *operands, attr=formula)
        if root in self._bits:
            builder.emit(CHECK, builder.emit(TUPLE_GET, pair, attr=1), attr=_FAILURE)
        root.op, root.args, root.attr = op.CAST, [builder.emit(TUPLE_GET, pair, attr=0)], None

    def _formula(self, root: Apply) -> tuple[list[Apply], list[Node]]:
        """Its steps in order, and its operands."""
        parts, operands = [root], dict[Node, None]()
        for part in parts:
            for arg in part.args:
                if arg in self._narrow:
                    operands[arg] = None
                elif isinstance(arg, Apply) and arg not in parts:
                    parts.append(arg)
        return sorted(parts, key=lambda part: part.serial), list(operands)


def _is_pure(node: Apply) -> bool:
    return isinstance(node.op, op.Elementwise) or node.op is MAKE_TUPLE or node.op is RETAG


def _is_mask(node: Apply) -> bool:
    numbers = map(known_integer, node.args if node.op is op.AND else ())
    return any(number is not None and 0 <= number < 2**63 for number in numbers)


def _own_growth(node: Apply) -> _Growth:
    kind, numbers = _operation(node), [n for n in map(known_integer, node.args) if n is not None]
    if kind is op.MULTIPLY:
        return _Growth.LINEAR if any(abs(n) < _SMALL_FACTOR for n in numbers) else _Growth.FAST
    if kind is op.ADD or kind is op.SUBTRACT:
        return _Growth.NONE if any(abs(n) < _SMALL_FACTOR for n in numbers) else _Growth.LINEAR
    return _Growth.FAST if kind is op.LEFT_SHIFT or kind is EXACT else _Growth.NONE


def _is_short_shift(builder: Builder, shift: Apply, operands: Sequence[Node]) -> Node:
    """A wide formula has room for a count of 64, or for any count if zero is what it shifts."""
    number, count = shift.args
    holds = builder.apply(op.LESS_EQUAL, count, 64)
    is_zero = builder.apply(op.EQUAL, number, 0) if number in operands else constant(False)
    return builder.emit(op.OR, holds, is_zero)


def _check(builder: Builder, node: Apply) -> None:
    """Make an `exact` node the operation on 64 bits, behind a check that it fits."""
    kind, args = _operation(node), node.args
    holds: Node | None = None
    if kind is EXACT:
        kind, holds, node.args = op.CAST, constant(False), [constant(0)]
    elif kind in op.OVERFLOW_TESTS:
        holds = builder.emit(op.INVERT, builder.emit(op.OVERFLOW_TESTS[kind], *args))
    elif kind is op.LEFT_SHIFT:
        restored = builder.emit(op.RIGHT_SHIFT, builder.emit(kind, *args), args[1])
        holds = builder.emit(op.EQUAL, restored, args[0])
    elif kind is not op.FLOOR_DIVIDE:
        holds = builder.apply(op.NOT_EQUAL, args[0], _LEAST)
    elif known_integer(args[1]) in (None, -1):
        tests = (
            builder.apply(op.NOT_EQUAL, *pair) for pair in zip(args, (_LEAST, -1), strict=True)
        )
        holds = builder.emit(op.OR, *tests)
    if holds:
        builder.emit(CHECK, holds, attr=_FAILURE)
    node.op, node.attr, node.type = kind, None, INT
