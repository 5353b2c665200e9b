"""The types of the plan, where a deferred value is a handle: its offset, level and extents."""

from collections.abc import Callable, Hashable
from functools import partial

from letrec.analysis.moves import Holder, Path, Slot, all_leaves, replace_leaves, type_of
from letrec.analysis.type_properties import holding
from letrec.batching.staging import Staging
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import NULL, Constant, Node
from letrec.ir.types import (
    INT,
    NEVER,
    NONE,
    Array,
    Heap,
    List,
    Record,
    Tuple,
    Type,
    same_representation,
)
from letrec.primitives import idioms
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG


@dataclass(frozen=True)
class HandleKind:
    """The kind of the tuple that stands for a deferred value whose type has this key."""

    key: Hashable
    name = "handle"


def _handle_of(type_: Type) -> HandleKind | None:
    return type_.kind if isinstance(type_, Tuple) and isinstance(type_.kind, HandleKind) else None


def original_key(type_: Type) -> Hashable:
    return handle.key if (handle := _handle_of(type_)) else type_.key


class PlanTypes:
    """A heap type that leads to a deferred value gets a twin, since the replay still needs it."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._twins: dict[Heap, Heap] = {}
        self._needs_twin = holding(self._holds_deferred)

    def _holds_deferred(self, type_: Type) -> bool:
        return isinstance(type_, Heap) and any(
            self._staging.is_deferred_at((Slot(type_, name), path))
            for name, field in type_.fields.items()
            for path in all_leaves(field)
        )

    def of(self, holder: Holder) -> Type:
        """A plan always returns, even where the function that it copies cannot."""
        type_ = type_of(holder)
        return NONE if type_ is NEVER else replace_leaves(type_, partial(self._leaf, holder))

    def _leaf(self, holder: Holder, path: Path, type_: Type) -> Type:
        if isinstance(type_, Heap):
            return self._twin(type_) if self._needs_twin(type_) else type_
        if self._staging.is_deferred_at((holder, path)):
            rank = type_.rank if isinstance(type_, Array) else 0
            return Tuple([INT] * (2 + rank), HandleKind(type_.key))
        return type_

    def _twin(self, heap: Heap) -> Heap:
        if heap not in self._twins:
            twin = List(cls=heap.cls) if isinstance(heap, List) else Record(heap.cls, heap.fields)
            self._twins[heap] = twin
            for name, field in heap.fields.items():
                twin.fields[name] = replace_leaves(field, partial(self._leaf, Slot(heap, name)))
        return self._twins[heap]


def convert(w: Builder, value: Node, wanted: Type, upload: Callable[[Node], Node]) -> Node:
    """A value of the plan, at the type of the place where it goes.

    What is known becomes a handle by `upload`. A handle that joins late values is dropped.
    """
    given = value.type
    if same_representation(given, wanted):
        return value
    if _handle_of(given) or (isinstance(value, Constant) and value.value is NULL):
        return null(wanted)
    if _handle_of(wanted):
        return upload(value)
    if isinstance(wanted, Tuple):
        pairs = zip(idioms.items(w, value), wanted.items, strict=True)
        items = [convert(w, item, type_, upload) for item, type_ in pairs]
        return w.emit(MAKE_TUPLE, *items, attr=wanted.kind)
    targets = {original_key(member): member for member in wanted.members}
    with w.block() as done:
        for member in given.members:
            with w.when(w.emit(HAS_TAG, value, attr=(member.key,))):
                narrow = w.emit(RETAG, value, type=member)
                converted = convert(w, narrow, targets[original_key(member)], upload)
                w.exit(done, [w.emit(RETAG, converted, type=wanted)])
        w.exit(done, [null(wanted)])
    return done.results[0]
