"""Reading the arguments of a call, which keep their identity and may be snapshots."""

from letrec.analysis.type_properties import TypeProperties, heaps_within, holding
from letrec.host.closures import PythonFunction, PythonPartial
from letrec.host.entry import Mismatch
from letrec.host.snapshots import Snapshot
from letrec.host.standins import class_in_python
from letrec.ir.types import Heap, Tuple, Type
from letrec.native import cpython, instances
from letrec.native.assembly import I1, I64, PTR, UNOPTIMISED, VOID, BasicBlock, Code, Routine, Value
from letrec.native.layout import base_offset, load, reset_stamps, store
from letrec.native.lowering.unit import Unit
from letrec.native.python.inward import Inward
from letrec.native.python.routines import attributes, crossing, snapshots, turns
from letrec.native.python.routines import context as c
from letrec.native.runtime import structures as s

_SEARCH_COST, _FREE_SEARCHES = 2, 8
"""A search in Python costs about as much as converting 2² entries, and 8 as much as starting to."""


def _is_python_function(type_: Type) -> bool:
    return isinstance(type_, Tuple) and isinstance(type_.kind, PythonFunction | PythonPartial)


class ArgumentReader(Inward):
    """Writes the conversions for arguments, and for what is read again during the call."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit, (Mismatch, "another type"))
        self._recursive = TypeProperties().recursive
        self._readers: dict[Type, Routine] = {}

    def _may_be_on_unknown_cycle(self, type_: Heap) -> bool:
        return self._recursive(type_) and not self.layouts.shape(type_).is_tracked

    def _borrowed(self, python: Value, within_shared: Value) -> tuple[Value, Value]:
        found = super()._borrowed(python, within_shared)
        if self.unit.takes_snapshots:  # opening one runs Python code, and so other threads
            crossing.keep(python.code, python)
        return found

    def _is_passing(self, f: Code) -> Value:
        if not self.unit.sharing.takes_turns:
            return f.value(I1, False)
        return f.context[c.REFUSAL].ne(0) & f.context[c.IMAGE].eq(0)

    def _is_memoised(self, type_: Heap, is_shared: Value) -> Value:
        return is_shared.like(True) if type_ in self.unit.returning else is_shared

    def _connect(self, type_: Heap, python: Value, native: Value, base: Value | None) -> None:
        f, shape = python.code, self.layouts.shape(type_)
        in_snapshot = f.context[c.IN_SNAPSHOT] if self.unit.takes_snapshots else f.value(I1, False)
        if type_ in self.unit.sharing.beside_dicts:
            is_managed = instances.has_managed_dict(class_in_python(type_.cls))
            with f.when(~in_snapshot):
                attributes.claim_dict(f, python, native, is_managed, ~self._is_passing(f))
        if shape.python:
            mark = f.value(I64, s.OF_SNAPSHOT).convert("inttoptr", PTR)
            native[shape.python] = in_snapshot.select(mark, python)
        if shape.stamps:
            reset_stamps(shape, type_, native, self._stamp(f, type_))
        keeps_base = self.unit.sharing.takes_turns and shape.stamps and base is not None
        if type_ in self.unit.returning or keeps_base:
            with f.when(~in_snapshot):
                if shape.stamps and base is not None:
                    cpython.incref(f, base)
                    native[shape.stamps.base] = base
                turns.link(f, python, native, 0, base_offset(shape, type_))

    def _is_needed(self, type_: Heap, name: str) -> bool:
        return (type_, name) not in self.unit.unread

    def _put_off(self, type_: Heap, python: Value, native: Value) -> None:
        if type_ in self.unit.sharing.lazy:
            f, stamps = python.code, self.layouts.stamps(type_)
            with f.when(~f.context[c.IN_SNAPSHOT]):
                self._connect(type_, python, native, None)
                self._blank(type_, native)
                native[stamps.own] = s.STALE
                native[stamps.kept] = (cpython.size_of(f, python) >> _SEARCH_COST) + _FREE_SEARCHES
                f.ret()

    def _stamp(self, f: Code, type_: Heap) -> Value:
        """The variables were read before the lock was taken, and an image serves many calls."""
        if type_ is self.unit.outside:
            return f.value(I64, s.STALE)
        return f.context[c.IMAGE].eq(0).select(f.context[c.EPOCH], s.LOCAL)

    def _read_other(self, type_: Type, python: Value, done: BasicBlock) -> None:
        if not self.unit.takes_snapshots:
            return
        f, packing = python.code, self.layouts.pack([type_], s.PAYLOAD)

        def read(f: Code, value: Value, box: Value) -> None:
            store(box, packing.places[0], self.read(type_, value, f.value(I1, True)))

        if type_ not in self._readers:
            name = self.unit.module.unique(f"open_{type_}")
            self._readers[type_] = Routine(name, VOID, (PTR, PTR), UNOPTIMISED, read)
        is_written = not self.unit.sharing.mutated.isdisjoint(heaps_within([type_]))
        # A function is not copied into a snapshot, so what it captures may change.
        per_call = is_written or holding(_is_python_function)(type_)
        with f.when(python[cpython.CLASS].eq(f.module.object(f, Snapshot))):
            layout = packing.end, s.header(references=packing.references)
            reader = self._readers[type_].pointer(f)
            box = snapshots.open_snapshot(f, python, reader, *layout, per_call)
            self.layouts.retain(type_, words := load(box, packing.places[0]))
            f.jump(done, words)
