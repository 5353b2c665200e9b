"""What a profiled program does besides its work: it says where it is, and what its tape keeps.

Each run of nodes from one line stores a *mark*, which `native/sampler.py` reads from another
thread. Code without lines of its own stores none, so it counts towards the line that called it.
"""

from collections.abc import Sequence

import numpy as np

from letrec.errors import ROUTINE, Position
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions
from letrec.ir.types import Array, Handle, Tuple, Type
from letrec.native.assembly import I64, Code, Field, Region, Value
from letrec.native.layout import Layouts, Words
from letrec.native.runtime import structures as s
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.host import CALL_HOST

Line = tuple[str, int]
_WORD = Field(0, I64, Region.TAPE)
MARK, EFFECTS, _KEPT = 0, 1, 2
"""Places in `Probes.table`. The bytes that each line keeps start at the last."""


def _own_position(node: Apply) -> Position | None:
    return node.position if node.position and node.position.function != ROUTINE else None


def _origin(value: Node) -> Position | None:
    """The line that makes a value, or else that of the loop or function which is given it."""
    maker = getattr(value, "source", value)
    if isinstance(maker, Apply):
        return maker.position
    return value.graph.position if value.graph else None


def _is_reverse(node: Apply) -> bool:
    return bool(node.position and node.position.is_reverse)


class Probes:
    """A mark is twice the number of a line, plus one in a reverse sweep. Line 0 is Python."""

    def __init__(self, entry: Graph) -> None:
        nodes = [node for function in functions(entry) for node in function.walk()]
        positions = [*(n.position for n in nodes), *(g.position for g in functions(entry))]
        self.lines: dict[Line, int] = {}
        for at in filter(None, positions):
            self.lines.setdefault((at.file, at.line), len(self.lines) + 1)
        self.table = np.zeros(_KEPT + len(self.lines) + 1, np.int64)
        self._pushed: dict[Channel, Sequence[Node]] = {
            node.attr: node.args[1:] for node in nodes if node.op is PUSH
        }
        # Straight-line code has no tape left: its reverse sweep reads the arrays themselves.
        self._read_in_reverse = {arg for n in nodes if _is_reverse(n) for arg in n.args}
        self._callers: dict[Code, Value] = {}

    def kept(self, line: Line) -> int:
        return int(self.table[_KEPT + self.lines[line]])

    def _address(self) -> int:
        return self.table.ctypes.data

    def _place(self, f: Code, index: int) -> Value:
        return f.module.symbol(f, self._address) + 8 * index

    def _number(self, at: Position | None) -> int:
        return self.lines.get((at.file, at.line), 0) if at else 0

    def _add(self, f: Code, index: int, amount: Value) -> None:
        self._place(f, index)[_WORD] += amount

    def enter(self, f: Code) -> None:
        self._callers[f] = self._place(f, MARK)[_WORD]

    def leave(self, f: Code) -> None:
        self._place(f, MARK).store_volatile(_WORD, self._callers[f])

    def before(self, f: Code, node: Apply) -> None:
        is_draw = node.op is FOREIGN and any(isinstance(arg.type, Handle) for arg in node.args)
        if node.op is CALL_HOST or is_draw:
            self._place(f, EFFECTS)[_WORD] = 1
        if (at := _own_position(node)) and not node.op.terminates and not self._follows(node, at):
            mark = self._callers[f] & 1 | 2 * self._number(at) + at.is_reverse
            self._place(f, MARK).store_volatile(_WORD, mark)

    def _follows(self, node: Apply, at: Position) -> bool:
        """Whether the node before it has left the same mark."""
        earlier = node.prev
        if not earlier or earlier.regions or not (theirs := _own_position(earlier)):
            return False
        return (self._number(theirs), theirs.is_reverse) == (self._number(at), at.is_reverse)

    def after(self, f: Code, layouts: Layouts, node: Apply, words: Words) -> None:
        if node.op is TAKE:
            self._note_popped(f, layouts, node, words)
        elif self._is_held_for_reverse(node):
            self._note_buffers(f, [(_KEPT + self._number(node.position), words[0])])

    def _is_held_for_reverse(self, node: Apply) -> bool:
        is_new = isinstance(node.type, Array) and node.op.effect & Effect.ALLOCATE
        return bool(is_new) and node in self._read_in_reverse and not _is_reverse(node)

    def _note_popped(self, f: Code, layouts: Layouts, take: Apply, words: Words) -> None:
        types, owners = [result.type for result in take.results], []
        saved = zip(
            self._pushed.get(take.attr, ()), types, layouts.split(types, words), strict=False
        )
        for value, type_, own in saved:
            index = _KEPT + self._number(_origin(value))
            self._add(f, index, f.value(I64, layouts.pack([type_], 0).end))
            owners += [(index, owner) for owner in _owners(layouts, type_, own)]
        self._note_buffers(f, owners)

    def _note_buffers(self, f: Code, owners: Sequence[tuple[int, Value]]) -> None:
        """Count each buffer to which these are the last references, and so only once."""
        for index, owner in owners:
            with f.when(owner.ne(0)):
                owner[s.COUNT] = count = owner[s.COUNT] - 1
                with f.when(count.eq(0) & owner[s.HOST_ARRAY].eq(0)):
                    self._add(f, index, owner[s.BUFFER_END] - s.ELEMENTS)
        for _, owner in owners:
            with f.when(owner.ne(0)):
                owner[s.COUNT] += 1


def _owners(layouts: Layouts, type_: Type, words: Words) -> Words:
    if not isinstance(type_, Tuple):
        return words[:1] if isinstance(type_, Array) else []
    pairs = zip(type_.items, layouts.split(type_.items, words), strict=True)
    return [owner for item, own in pairs for owner in _owners(layouts, item, own)]
