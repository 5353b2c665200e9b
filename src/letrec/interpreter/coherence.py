"""The interpreter's side of `host/sharing.py`: reading again, writing back, and taking turns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.host import sharing, standins
from letrec.host.entry import Entry, Mismatch
from letrec.host.reflection import has_cached_properties, stored_attributes
from letrec.host.sharing import QUEUEING, WRITING, Pinning, Turn
from letrec.host.snapshots import READ_ONLY
from letrec.host.standins import finish_writes, stand_in_for
from letrec.interpreter.signals import Signals
from letrec.ir.control import REPEAT
from letrec.ir.nodes import Apply
from letrec.ir.types import ITEM, UNBOUND, Heap, List
from letrec.primitives.crossing import Crossing, assign
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, LENGTH, POP, SET_FIELD, SET_ITEM
from letrec.primitives.host import CALL_HOST, arguments, call_out, turn_of
from letrec.primitives.sharing import IS_INTERRUPTED, TAKE_INTERRUPT, TURN, VISIT
from letrec.primitives.values import HeapValue, Tagged

_ACCESSES = frozenset({GET_FIELD, SET_FIELD, LENGTH, GET_ITEM, SET_ITEM, APPEND, POP, VISIT})
_PATIENCE = 4
"""How much longer an epoch is than the turn before it."""


@dataclass
class _Link:
    """In which epochs an object and its items were read, and what this epoch has done to it."""

    python: Any
    epoch: int
    known: int
    kept: int
    base: Any
    first_epoch: int
    items: dict[int, int] = field(default_factory=dict)
    assigned: dict[Any, None] = field(default_factory=dict)


class SharedObjects(Crossing):
    """The objects of one call, as they change on both sides. It watches the machine."""

    def __init__(self, entry: Entry, signals: Signals) -> None:
        super().__init__()
        self.sharing, self._signals = entry.sharing, signals
        self._outside_type = entry.function.parameters[0].type if self.sharing.bindings else None
        self._written_types = {heap for heap, _ in self.sharing.written}
        self._links: dict[HeapValue, _Link] = {}
        self._dirty: dict[HeapValue, _Link] = {}
        self._namespaces: dict[int, Any] = {}
        self._epoch = self._floor = 0
        self._pinning, self._holds_lock, self._was_passed_over = Pinning.NONE, False, False
        self._next_turn = self._spent = 0.0
        self.meanings = {
            CALL_HOST: self._call_host,
            IS_INTERRUPTED: lambda node: np.bool_(signals.pending is not None),
            TAKE_INTERRUPT: self._take_interrupt,
        }

    def connect(self, made: HeapValue, python: Any, base: Any) -> None:
        super().connect(made, python, base)
        if made.type in self.sharing.beside_dicts:
            self._namespaces[id(vars(python))] = vars(python)
            if id(vars(python)) in self._inside:
                raise Mismatch
        if id(python) in self._namespaces:
            raise Mismatch
        if made.type.volatile or made.type in self._written_types:
            length = len(python) if isinstance(made.type, List) else 0
            epoch = -1 if made.type is self._outside_type else self._epoch
            self._links[made] = _Link(python, epoch, length, length, base, epoch)

    # Turns

    def lock(self) -> None:
        if not self._holds_lock:
            self._signals.wait_for(QUEUEING)
            try:
                self._signals.wait_for(WRITING)
                self._holds_lock = True
            finally:
                QUEUEING.release()

    def end_epoch(self, pinning: Pinning = Pinning.NONE) -> None:
        try:
            with self._timed():
                self._write_back()
        finally:
            if self._holds_lock:
                self._holds_lock = False
                WRITING.release()
        self._epoch += 1
        self._pinning = max(pinning, self._pinning) if pinning else pinning
        self._floor = self._floor if pinning else self._epoch
        self._next_turn, self._spent = time.monotonic() + _PATIENCE * self._spent, 0.0

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.thread_time()
        yield
        self._spent += time.thread_time() - started

    def _offer_turn(self, turn: Turn) -> None:
        signals = self._signals
        if signals.pending and not turn.catches:
            if self._was_passed_over:
                raise signals.take_pending()
            self._was_passed_over = True
        if (
            signals.received
            or turn.is_final
            or time.monotonic() > self._next_turn + _PATIENCE * self._spent
        ):
            self.end_epoch(turn.pinning)
            signals.run_handlers()

    def _take_interrupt(self, node: Apply) -> BaseException:
        self._was_passed_over = False
        return self._signals.take_pending()

    def _call_host(self, node: Apply, *values: Any) -> Any:
        args = arguments(
            node, values, self if node.attr.is_callback or node.attr.lends else Crossing()
        )
        if not (turn := turn_of(node)):
            return call_out(node, args)
        self.end_epoch(turn.pinning)
        self._signals.run_handlers()
        return call_out(node, args, self._signals.let_through())

    def __call__(self, node: Apply, operands: list[Any], depth: int) -> None:
        op = node.op
        if op in _ACCESSES and type(value := operands[0]) is HeapValue:
            self._before(node, value, operands)
        elif (op is REPEAT or op is TURN) and (
            turn := turn_of(node.attr if op is REPEAT else node)
        ):
            self._offer_turn(turn)
        elif self._signals.received:
            self._signals.run_if_overdue()

    # Reading again

    def _before(self, node: Apply, value: HeapValue, operands: list[Any]) -> None:
        op, name = node.op, node.attr or ITEM
        writes = op in (SET_FIELD, SET_ITEM, APPEND, POP)
        if writes and (value.type, name) not in self.sharing.written:
            return
        if writes and value in self.of_snapshots:
            raise TypeError(READ_ONLY)
        link = self._links.get(value)
        if link is None or (op is GET_FIELD and name not in value.type.volatile):
            return
        if link.epoch < self._epoch:
            self._refresh(value, link)
        if isinstance(value.type, List) and op is not LENGTH:
            name = len(value.contents) - (op is POP) if op in (APPEND, POP) else int(operands[1])
            if op is not APPEND and not 0 <= name < len(value.contents):
                raise IndexError(sharing.SHRUNK)
            if op not in (APPEND, SET_ITEM):
                self._refresh_item(value, link, name)
            link.items[name] = self._epoch
            link.kept = min(link.kept, name) if op is POP else link.kept
        if writes:
            self._dirty[value], link.assigned[name] = link, None

    def _is_pinned(self, heap: Heap, name: str, epoch: int, has_changed: bool) -> bool:
        """Whether the value stays as it is. Raises if a callback was not to change it."""
        if (heap, name) not in self.sharing.pinned or not self._pinning or epoch < self._floor:
            return False
        if self._pinning is Pinning.FORBID and has_changed:
            raise ValueError(sharing.overwritten(self._describe(heap, name)))
        return self._pinning is Pinning.FORBID or (heap, name) not in self.sharing.written

    def _describe(self, heap: Heap, name: str) -> str:
        return sharing.describe(heap, name, self.sharing, self._outside_type)

    @contextmanager
    def _refusing(self, heap: Heap, name: str) -> Iterator[None]:
        try:
            yield
        except Mismatch:
            raise TypeError(sharing.retyped(self._describe(heap, name), heap, name)) from None

    def _again(self, heap: Heap, name: str, old: Any, python: Any, epoch: int) -> Any:
        with self._refusing(heap, name):
            (new,) = self.enter((python,), [heap.fields[name]])
        is_kept = self._pinning and self._is_pinned(heap, name, epoch, not _is_same(old, new))
        return old if is_kept else new

    def _refresh(self, value: HeapValue, link: _Link) -> None:
        heap, python = value.type, link.python
        if heap in self._written_types:
            self.lock()
        if isinstance(heap, List):
            old, new = len(value.contents), len(python)
            if old != new and not self._is_pinned(heap, ITEM, link.epoch, True):
                value.contents[new:] = [None] * (new - old)
                link.items.update(dict.fromkeys(range(old, new), -1))
            link.known = link.kept = len(value.contents)
        elif stand_in := stand_in_for(heap.cls):
            with self._timed(), self._refusing(heap, next(iter(heap.fields))):
                if link.base is None or not (
                    link.base.shows(python)
                    or any(self._is_pinned(heap, n, link.epoch, True) for n in heap.fields)
                ):
                    link.base = standins.read(stand_in, python)
                    self.read_fields(value, link.base)
                    self.enter((), [])
        else:
            self._refresh_fields(value, link)
        link.epoch = self._epoch

    def _refresh_fields(self, value: HeapValue, link: _Link) -> None:
        heap, python = value.type, link.python
        if heap in self.sharing.keyed and list(python) != list(heap.fields):
            raise TypeError(sharing.rekeyed(heap))
        if has_cached_properties(heap.cls):
            python = stored_attributes(python)
        for name in filter(heap.volatile.__contains__, heap.fields):
            if heap is self._outside_type:
                found = self.sharing.bindings[name].get()
            elif heap.cls is dict:
                found = python.get(name, UNBOUND.value)
            else:
                found = getattr(python, name, UNBOUND.value)
            value.contents[name] = self._again(heap, name, value.contents[name], found, link.epoch)

    def _refresh_item(self, value: HeapValue, link: _Link, index: int) -> None:
        if (epoch := link.items.get(index, link.first_epoch)) < self._epoch:
            if not (found := link.python[index : index + 1]):
                raise IndexError(sharing.SHRUNK)
            old = value.contents[index]
            value.contents[index] = self._again(value.type, ITEM, old, found[0], epoch)

    # Writing back

    def _write_back(self) -> None:
        while self._dirty:
            link = self._dirty.pop(value := next(iter(self._dirty)))
            assigned, link.assigned = link.assigned, {}
            try:
                self._update(value, link, list(assigned))
            except Exception:
                self._write_back()
                raise

    def _update(self, value: HeapValue, link: _Link, assigned: list[Any]) -> None:
        heap = value.type
        if stand_in_for(heap.cls):
            made = self.stand_in(value)
            finish_writes()
            standins.write_changes(made, link.base, link.python)
            link.base = made
        elif isinstance(heap, List):
            for index in (index for index in assigned if index < link.kept):
                item = self._export(value.contents[index], heap.item)
                with suppress(IndexError):
                    link.python[index] = item
            tail = [self._export(item, heap.item) for item in value.contents[link.kept :]]
            link.python[link.kept : link.known] = tail
        else:
            for name in assigned:
                item = self._export(value.contents[name], heap.fields[name])
                if heap is not self._outside_type:
                    assign(link.python, name, item)
                elif item is not UNBOUND.value:
                    self.sharing.bindings[name].set(item)

    def _export(self, value: Any, type_: Any) -> Any:
        python = self.leave(value, type_)
        finish_writes()
        return python


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, Tagged):
        return old.key == new.key and _is_same(old.value, new.value)
    if isinstance(old, np.ndarray):
        return bool(old.__array_interface__ == new.__array_interface__)
    if type(old) is tuple:
        return all(map(_is_same, old, new))
    return standins.is_unchanged(new, old)
