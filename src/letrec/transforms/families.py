"""Telling apart objects of one type that never meet, by Steensgaard's unification.

The analyses know an object by its type, and a shadow has the type of its value. To an outer
derivative, the weights of a model would then seem to be written whenever their gradient is. So
while it works, each *family* of objects has a type of its own. The arguments keep theirs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import field
from functools import cache
from weakref import WeakKeyDictionary

from letrec.analysis.moves import (
    Holder,
    Path,
    Slot,
    all_leaves,
    call_moves,
    moves,
    replace_leaves,
    slots_within,
    type_of,
)
from letrec.analysis.type_properties import contents
from letrec.dataclass import dataclass
from letrec.ir.components import reachable
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import definitions, functions
from letrec.ir.types import Heap, Type
from letrec.primitives.derivative import CUSTOM, NEW_TAPE, PUSH, TAKE
from letrec.primitives.heap import NEW_LIST, NEW_RECORD
from letrec.primitives.replay import CALLS

_ORIGINALS: WeakKeyDictionary[Heap, Heap] = WeakKeyDictionary()


def _heaps(type_: Type) -> Iterator[tuple[Path, Heap]]:
    return ((path, leaf) for path, leaf in all_leaves(type_).items() if isinstance(leaf, Heap))


def _replace_heaps(type_: Type, choose: Callable[[Path, Heap], Heap]) -> Type:
    return replace_leaves(type_, lambda path, t: choose(path, t) if isinstance(t, Heap) else t)


@dataclass(eq=False)
class _Family:
    heap: Heap
    is_original: bool = False
    leader: "_Family | None" = None
    held: dict[tuple[str, Path], "_Family"] = field(default_factory=dict)

    def find(self) -> "_Family":
        root = self
        while root.leader:
            root.leader = root.leader.leader or root.leader
            root = root.leader
        return root


class _Families:
    def __init__(self, copies: Mapping[Graph, Graph]) -> None:
        self._same: dict[Hashable, Hashable] = {}
        """A call names the original, and means the copy."""
        for original, made in copies.items():
            self._same.update(
                [(original, made), *zip(original.parameters, made.parameters, strict=True)]
            )
        self._at: dict[tuple[Hashable, Path], _Family] = {}
        self._original = cache(lambda heap: _Family(heap, is_original=True))
        self._types: dict[_Family, Heap] = {}
        self._unfilled: list[_Family] = []

    def at(self, holder: Hashable, path: Path, heap: Heap) -> _Family:
        key = self._same.get(holder, holder), path
        return (self._at.get(key) or self._at.setdefault(key, _Family(heap))).find()

    def _inside(self, owner: _Family, name: str, path: Path, heap: Heap) -> _Family:
        if owner.is_original:
            return self._original(heap)
        return owner.held.setdefault((name, path), _Family(heap)).find()

    def _unify(self, a: _Family, b: _Family) -> None:
        todo = [(a, b)]
        while todo:
            a, b = sorted((family.find() for family in todo.pop()), key=lambda f: not f.is_original)
            if a is not b:
                b.leader = a
                for key, held in b.held.items():
                    own = (
                        self._original(held.heap) if a.is_original else a.held.setdefault(key, held)
                    )
                    todo.append((own, held))

    def keep_original(self, values: Iterable[Node]) -> None:
        for value in values:
            for path, heap in _heaps(value.type):
                self._unify(self._original(heap), self.at(value, path, heap))

    def add(self, node: Apply, function: Graph) -> None:
        if node.op in (PUSH, TAKE):
            for index, value in enumerate(node.results or node.args[1:]):
                for path, heap in _heaps(value.type):
                    self._unify(self.at(value, path, heap), self.at((node.attr, index), path, heap))
            return
        target = callee(node) if node.op in CALLS else None
        passed = call_moves(node, target) if target else moves(node, function)
        if passed is None and (node.op in CUSTOM or any(_heaps(node.type))):
            self.keep_original([node, *node.args])

        def family(holder: Holder, path: Path, heap: Heap) -> _Family:
            if not isinstance(holder, Slot):
                return self.at(holder, path, heap)
            owner = node if node.op in (NEW_RECORD, NEW_LIST) else node.args[0]
            return self._inside(
                self.at(owner, (holder.owner.key,), holder.owner), holder.name, path, heap
            )

        for move in passed or ():
            for taken, put, leaf in move.paths():
                if isinstance(leaf, Heap):
                    self._unify(family(move.source, taken, leaf), family(move.receiver, put, leaf))

    def _heap_of(self, family: _Family) -> Heap:
        if family.is_original:
            return family.heap
        if family not in self._types:
            self._types[family] = made = family.heap.twin()
            _ORIGINALS[made] = family.heap
            self._unfilled.append(family)
        return self._types[family]

    def type_of(self, holder: Holder) -> Type:
        if not any(_heaps(type_ := type_of(holder))):
            return type_
        type_ = _replace_heaps(type_, lambda path, heap: self._heap_of(self.at(holder, path, heap)))
        while self._unfilled:
            family = self._unfilled.pop()
            self._types[family].fields = {
                name: self._field(family, name, held) for name, held in family.heap.fields.items()
            }
        return type_

    def _field(self, family: _Family, name: str, type_: Type) -> Type:
        def choose(path: Path, heap: Heap) -> Heap:
            held = family.held.get((name, path))
            return self._heap_of(held.find()) if held else heap

        return _replace_heaps(type_, choose)


def _retype(function: Graph, new_type: Callable[[Holder], Type]) -> None:
    for node in function.walk():
        for arg in node.args:
            if isinstance(arg, Constant):
                arg.type = new_type(arg)
    for value in definitions(function):
        value.type = new_type(value)
    function.result_type = new_type(function)


def separate(entry: Graph, copies: Mapping[Graph, Graph]) -> None:
    """Retypes the copies of the functions that `entry` calls, if they mix up what matters."""
    nodes = [(node, function) for function in copies.values() for node in function.walk()]
    given = {slot.owner for slot in slots_within(value.type for value in entry.parameters)}
    if not any(
        node.op is NEW_TAPE or (node.op in (NEW_RECORD, NEW_LIST) and node.type in given)
        for node, _ in nodes
    ):
        return
    families = _Families(copies)
    families.keep_original(entry.parameters)
    for node, function in nodes:
        for index, arg in enumerate(node.args):
            if isinstance(arg, Constant) and any(_heaps(arg.type)):
                node.args[index] = Constant(arg.value, arg.type)  # each use has its own family
        families.add(node, function)
    for function in copies.values():
        _retype(function, families.type_of)


def reunite(root: Graph) -> None:
    """Gives the original types back to all that `root` reaches."""
    if not _ORIGINALS:
        return

    @cache
    def original(type_: Type) -> Type:
        seen.append(type_)
        return _replace_heaps(type_, lambda _, heap: _ORIGINALS.get(heap, heap))

    seen: list[Type] = []
    for function in functions(root):
        _retype(function, lambda holder: original(type_of(holder)))
    # Differentiation makes a few types of its own, which hold the others.
    for heap in reachable(seen[:], contents):
        if isinstance(heap, Heap):
            heap.fields.update({name: original(held) for name, held in heap.fields.items()})
