"""Reading the arguments of a call, which keep their identity and may be snapshots."""

from collections.abc import Sequence

from letrec.analysis.type_properties import TypeProperties, holding
from letrec.host.closures import PythonFunction
from letrec.host.entry import Mismatch
from letrec.host.snapshots import Snapshot
from letrec.ir.types import Heap, Tuple, Type
from letrec.native import cpython
from letrec.native.assembly import I1, I64, PTR, UNOPTIMISED, VOID, Code, Label, Routine, Value
from letrec.native.layout import load, store
from letrec.native.lowering.unit import Unit
from letrec.native.python import reach
from letrec.native.python.inward import Inward
from letrec.native.python.outward import Outward
from letrec.native.runtime import crossing, heap, snapshots
from letrec.native.runtime import structures as s
from letrec.primitives.crossing import lists_of_stand_ins


def _is_python_function(type_: Type) -> bool:
    return isinstance(type_, Tuple) and isinstance(type_.kind, PythonFunction)


class Arguments(Inward):
    """Writes the conversions for arguments of these `types`."""

    copies = False

    def __init__(self, unit: Unit, outward: Outward, types: Sequence[Type]) -> None:
        super().__init__(unit, (Mismatch, "another type"))
        self._outward, self._recursive = outward, TypeProperties().recursive
        self._private = lists_of_stand_ins(reach.within(types))
        self._readers: dict[Type, Routine] = {}

    def _may_be_on_unknown_cycle(self, type_: Heap) -> bool:
        return self._recursive(type_) and not self.layouts.shape(type_).is_tracked

    def _borrowed(self, python: Value, within_shared: Value) -> tuple[Value, Value]:
        found = super()._borrowed(python, within_shared)
        if self.unit.takes_snapshots:  # opening one runs Python code, and so other threads
            crossing.keep(python.code, python)
        return found

    def _connect(self, type_: Heap, python: Value, native: Value) -> None:
        f, place = python.code, self.layouts.shape(type_).python
        in_snapshot = f.context[s.IN_SNAPSHOT] if self.unit.takes_snapshots else f.value(I1, False)
        if place:
            mark = f.value(I64, s.OF_SNAPSHOT).convert("inttoptr", PTR)
            native[place] = in_snapshot.select(mark, python)
        if update := self._outward.updater(type_):
            # A search builds a table's index, which is no write to the snapshot that holds it.
            with f.when(~in_snapshot | (type_ not in self._private)):
                refusal = snapshots.refuse_write.pointer(f)
                crossing.watch(f, python, native, in_snapshot.select(refusal, update.pointer(f)))

    def _read_other(self, type_: Type, python: Value, done: Label) -> None:
        if not self.unit.takes_snapshots:
            return
        f, packing = python.code, self.layouts.pack([type_], s.PAYLOAD)

        def read(f: Code, value: Value, box: Value) -> None:
            store(box, packing.places[0], self.read(type_, value, f.value(I1, True)))

        if type_ not in self._readers:
            name = self.unit.module.unique(f"open_{type_}")
            self._readers[type_] = Routine(name, VOID, (PTR, PTR), UNOPTIMISED, read)
        is_written = not {heap for heap, _ in self.unit.written}.isdisjoint(reach.within([type_]))
        # A function is not copied into a snapshot, so what it captures may change.
        per_call = is_written or holding(_is_python_function)(type_)
        with f.when(python[cpython.CLASS].eq(f.module.object(f, Snapshot))):
            layout = packing.end, s.header(references=packing.references)
            reader = self._readers[type_].pointer(f)
            box = snapshots.open_snapshot(f, python, reader, *layout, per_call)
            words = load(box, packing.places[0])
            for reference in self.layouts.references(type_, words):
                heap.retain(f, reference)
            f.jump(done, words)
