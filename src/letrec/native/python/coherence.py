"""The tests ahead of each use of an object that Python shares, and what runs when one fails.

`python/routines/turns.py` describes the stamps that they read.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import CellType

from letrec.host import sharing, standins
from letrec.host.bindings import Binding, OwnAttribute
from letrec.host.entry import Mismatch
from letrec.host.sharing import Pinning
from letrec.host.snapshots import READ_ONLY
from letrec.host.standins import StandIn, stand_in_for
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply
from letrec.ir.types import ITEM, NONE, UNBOUND, Array, Heap, List, Static, Type, parts
from letrec.native import cpython
from letrec.native.assembly import (
    I1,
    I32,
    I64,
    PTR,
    UNOPTIMISED,
    VOID,
    Code,
    Field,
    Routine,
    Value,
    foreign,
)
from letrec.native.layout import REFERENCE, Words, is_python_object, load, store
from letrec.native.lowering.unit import Unit
from letrec.native.python.arguments import ArgumentReader
from letrec.native.python.outward import Outward
from letrec.native.python.routines import attributes, crossing, gil, turns
from letrec.native.python.routines import context as c
from letrec.native.python.routines.errors import fail, propagate_if
from letrec.native.python.standins import run
from letrec.native.runtime import calls, heap
from letrec.native.runtime import structures as s
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    POP,
    SET_FIELD,
    SET_ITEM,
    field_of,
    is_volatile,
)
from letrec.primitives.host import turn_of
from letrec.primitives.sharing import VISIT

_ACCESSES = frozenset({GET_FIELD, SET_FIELD, LENGTH, GET_ITEM, SET_ITEM, APPEND, POP, VISIT})
_LOOKBEHIND = 32
_COLD = f"cold {UNOPTIMISED}"
_put_item = foreign("PyList_SetItem", I32, PTR, I64, PTR)


class Coherence:
    """Writes them for one program, which may give Python arrays to keep while it goes on."""

    def __init__(self, unit: Unit, lends_arrays: bool) -> None:
        self.unit, self.layouts, self.sharing = unit, unit.layouts, unit.sharing
        self.inward = ArgumentReader(unit)
        self.outward = Outward(unit, self.inward)
        self._lends_arrays = lends_arrays
        self._routines: dict[Hashable, Routine] = {}

    def begin(self, f: Code) -> None:
        """Write what comes before the arguments are read."""
        if self.sharing.takes_turns or self.sharing.defers_signals:
            turns.begin_sharing(f, bool(self.sharing.written), self.sharing.defers_signals)
        if self._lends_arrays:
            f.context[s.LENDS_ARRAYS] = True

    def end_arguments(self, f: Code) -> None:
        if self.sharing.written:
            turns.end_arguments(f)

    def offer_turn(self, f: Code, turn: sharing.Turn) -> None:
        turns.offer_turn(f, turn)

    def export(self, f: Code, type_: Type, words: Words) -> Value:
        return self.outward.write(f, type_, words)

    def adopt(self, type_: Type, python: Value) -> Words:
        """The call keeps it, since the memo does not."""
        f = python.code
        words = self.inward.read(type_, python, f.value(I1, True))
        for reference in self.layouts.references(type_, words):
            heap.retain(f, reference)
            crossing.own(f, reference)
        return words

    def prepare(self, f: Code, node: Apply, operands: list[Words]) -> None:
        op = node.op
        if op not in _ACCESSES or not isinstance(type_ := node.args[0].type, Heap):
            return
        if not (stamps := self.layouts.shape(type_).stamps):
            return
        native, epoch = operands[0][0], c.EPOCH
        if op is GET_ITEM or (op is VISIT and isinstance(type_, List)):
            self._before_reading(type_, native, operands[1][0])
        elif op is SET_ITEM:
            with f.when(self._item(type_, native, operands[1][0])[stamps.item] <= f.context[epoch]):
                self._routine(self._claim_item, type_, I64)(f, native, operands[1][0])
        elif _rereads(node):
            if not any(_rereads(use) or self._claims(use) for use in _earlier_uses(node)):
                self._bring_up_to_date(type_, native)
        elif self._claims(node):
            if not any(map(self._claims, _earlier_uses(node))):
                with f.when(native[stamps.own] <= f.context[epoch]):
                    self._routine(self._claim, type_)(f, native)
            if op is POP:
                self._before_popping(type_, native)
            elif flag := stamps.assigned.get(node.attr):
                native[flag] = 1

    def _claims(self, node: Apply) -> bool:
        return node.op in (SET_FIELD, APPEND, POP) and field_of(node) in self.sharing.written

    def _routine(self, body: Callable[..., None], type_: Heap, *more: str) -> Routine:
        """The routine that `body(type_, native, *more)` writes."""
        if (body, type_) not in self._routines:
            name = self.unit.module.unique(f"{body.__name__.strip('_')}_{type_}")
            self._routines[body, type_] = Routine(
                name, VOID, (PTR, *more), _COLD, lambda f, *args: body(type_, *args)
            )
        return self._routines[body, type_]

    def _item(self, type_: Heap, native: Value, index: Value) -> Value:
        return heap.item_address(native, index, self.layouts.shape(type_).item_size)

    def _python(self, type_: Heap, native: Value) -> Value:
        place = self.layouts.shape(type_).python
        assert place
        return native[place]

    def _is_of_snapshot(self, type_: Heap, native: Value) -> Value:
        return self._python(type_, native).convert("ptrtoint", I64).eq(s.OF_SNAPSHOT)

    def _before_reading(self, type_: Heap, native: Value, index: Value) -> None:
        f, stamps = native.code, self.layouts.stamps(type_)
        with f.when(self._item(type_, native, index)[stamps.item] < f.context[c.EPOCH]):
            self._routine(self._miss_item, type_, I64)(f, native, index)

    def _before_popping(self, type_: Heap, native: Value) -> None:
        f, kept, last = native.code, self.layouts.stamps(type_).kept, native[s.LENGTH] - 1
        with f.when(last < 0):
            fail(f, IndexError, sharing.SHRUNK)
        self._before_reading(type_, native, last)
        native[kept] = native[kept].intrinsic("smin", last)

    # Reading again

    def _bring_up_to_date(self, type_: Heap, native: Value) -> None:
        f = native.code
        with f.when(native[self.layouts.stamps(type_).own] < f.context[c.EPOCH]):
            self._routine(self._miss, type_)(f, native)

    def _miss(self, type_: Heap, native: Value) -> None:
        f = native.code
        with f.when(~self._is_of_snapshot(type_, native)):
            refresh = (
                self._refresh_length
                if isinstance(type_, List)
                else self._convert_late
                if type_ in self.sharing.lazy
                else self._refresh_contents
                if stand_in_for(type_.cls)
                else self._refresh_fields
            )
            calls.on_thread_stack(f, self._routine(refresh, type_).pointer(f), native)
        native[self.layouts.stamps(type_).own] = f.context[c.EPOCH]

    def _require_item(self, type_: Heap, native: Value, index: Value) -> None:
        """The program's own test of the index may date from an earlier epoch."""
        f = native.code
        self._bring_up_to_date(type_, native)
        with f.when(index >= native[s.LENGTH]):
            fail(f, IndexError, sharing.SHRUNK)

    def _miss_item(self, type_: Heap, native: Value, index: Value) -> None:
        f = native.code
        self._require_item(type_, native, index)
        with f.when(~self._is_of_snapshot(type_, native)):
            refresh = self._routine(self._refresh_item, type_).pointer(f)
            calls.on_thread_stack(f, refresh, f.spill([native, index]))
        self._item(type_, native, index)[self.layouts.stamps(type_).item] = f.context[c.EPOCH]

    def _describe(self, type_: Heap, name: str) -> str:
        return sharing.describe(type_, name, self.sharing, self.unit.outside)

    def _refusal(self, f: Code, type_: Heap, name: str) -> Value:
        return f.module.string(f, sharing.retyped(self._describe(type_, name), type_, name))

    @contextmanager
    def _refreshing(self, f: Code, type_: Heap) -> Iterator[None]:
        writes = any((type_, name) in self.sharing.written for name in type_.fields)
        refusal = self._refusal(f, type_, next(iter(type_.fields)))
        held, known = turns.begin_refresh(f, writes, refusal), f.context[c.MEMO_COUNT]
        yield
        if self.unit.takes_snapshots:  # one that is new to the call is held until its end
            crossing.drain(f)
            now = (f.context + c.HELD.offset)[s.LENGTH]
            held = f.context[c.MEMO_COUNT].eq(known).select(held, now)
        turns.end_refresh(f, held)

    def _is_pinned(self, type_: Heap, name: str, stamp: Value) -> Value:
        f = stamp.code
        if (type_, name) not in self.sharing.pinned:
            return f.value(I1, False)
        if (type_, name) in self.sharing.written:
            return turns.is_pinned(f, stamp) & f.context[c.PINNING].eq(Pinning.FORBID)
        return turns.is_pinned(f, stamp)

    def _forbid(self, type_: Heap, name: str, has_changed: Value) -> None:
        f = has_changed.code
        with f.when(has_changed & f.context[c.PINNING].eq(Pinning.FORBID)):
            fail(f, ValueError, sharing.overwritten(self._describe(type_, name)))

    def _replace(self, type_: Heap, name: str, address: Value, python: Value, stamp: Value) -> None:
        f, held = address.code, type_.fields[name]
        places = self.layouts.shape(type_).places[name]
        f.context[c.REFUSAL] = self._refusal(f, type_, name)
        old, new = load(address, places), self.inward.read(held, python, f.value(I1, True))
        if self.layouts.references(held, new):
            crossing.drain(f)
        with f.block() as done:
            if (type_, name) in self.sharing.pinned:
                with f.when(self._is_pinned(type_, name, stamp)):
                    self._forbid(type_, name, self._differ(f, held, old, new))
                    self.layouts.release(held, new)
                    f.jump(done)
            store(address, places, new)
            self.layouts.release(held, old)

    def _differ(self, f: Code, type_: Type, old: Words, new: Words) -> Value:
        """An array or string gets a new owner whenever it is read, and is the same nonetheless."""
        has_owner = any(isinstance(p, Array) or is_python_object(p) for p in parts(type_))
        triples = zip(self.layouts.kinds(type_), old, new, strict=True)
        pairs = [(a, b) for kind, a, b in triples if kind != REFERENCE or not has_owner]
        return ~f.all([a.eq(b) | a.ne(a) & b.ne(b) for a, b in pairs])

    def _refresh_fields(self, type_: Heap, native: Value) -> None:
        f, python = native.code, self._python(type_, native)
        stamp = native[self.layouts.stamps(type_).own]
        with self._refreshing(f, type_):
            if type_ in self.sharing.keyed:
                f.context[c.REFUSAL] = f.module.string(f, sharing.rekeyed(type_))
                with f.when(~crossing.is_dict_of(f, python, f.module.object(f, (*type_.fields,)))):
                    fail(f, Mismatch, "other keys")
            for name in filter(type_.volatile.__contains__, type_.fields):
                if binding := self._binding(type_, name):
                    found = _read_binding(f, binding)
                else:
                    found = attributes.read_field(type_.cls, python, name)
                value = found.eq(0).select(f.module.object(f, UNBOUND.value), found)
                self._replace(type_, name, native, value, stamp)

    def _binding(self, type_: Heap, name: str) -> Binding | None:
        return self.sharing.bindings.get(name) if type_ is self.unit.outside else None

    def _refresh_length(self, type_: Heap, native: Value) -> None:
        f, stamps = native.code, self.layouts.stamps(type_)
        with self._refreshing(f, type_):
            length = self._python(type_, native)[cpython.SIZE]
            is_pinned = self._is_pinned(type_, ITEM, native[stamps.own])
            with f.when(length.ne(native[s.LENGTH])), f.either(is_pinned) as otherwise:
                self._forbid(type_, ITEM, f.value(I1, True))
                otherwise()
                turns.resize(f, native, self.layouts.shape(type_).item_size, length)
            native[stamps.kept] = native[stamps.known] = native[s.LENGTH]

    def _refresh_item(self, type_: Heap, pair: Value) -> None:
        f, native, index = pair.code, pair[s.POINTER], pair[Field(8, I64)]
        with self._refreshing(f, type_):
            python, item = self._python(type_, native), self._item(type_, native, index)
            with f.when(index >= python[cpython.SIZE]):
                fail(f, IndexError, sharing.SHRUNK)
            found = (python[cpython.LIST_ITEMS] + index * 8)[s.POINTER]
            self._replace(type_, ITEM, item, found, item[self.layouts.stamps(type_).item])

    def _convert_late(self, type_: Heap, native: Value) -> None:
        f = native.code
        gil.take_gil(f)
        found = run(f, type_.cls, "read", self._python(type_, native))
        self.inward.fill_fields(type_, found, native, f.value(I1, False))
        crossing.drain(f)

    def _refresh_contents(self, type_: Heap, native: Value) -> None:
        f, shape, stamps = native.code, self.layouts.shape(type_), self.layouts.stamps(type_)
        with self._refreshing(f, type_), f.block() as done:
            base, python = native[stamps.base], self._python(type_, native)
            self._charge(type_, native)
            with f.when(base.ne(0)):
                f.leave_if(_shows(type_, base, python), done)
            found = run(f, type_.cls, "read", python)
            for name in (name for name in type_.fields if (type_, name) in self.sharing.pinned):
                with f.when(self._is_pinned(type_, name, native[stamps.own]) & base.ne(0)):
                    self._forbid(type_, name, f.value(I1, True))
                    f.jump(done)
            old = [(held, load(native, shape.places[name])) for name, held in type_.fields.items()]
            self.inward.fill_fields(type_, found, native, f.value(I1, False))
            crossing.drain(f)
            for held, words in old:
                self.layouts.release(held, words)
            _keep_base(native, stamps.base, found)

    # Writing back

    def _claim(self, type_: Heap, native: Value) -> None:
        """Comes before the first write of an epoch to a record, or to the length of a list."""
        f, stamp = native.code, self.layouts.stamps(type_).own
        self._require_writable(type_, native)
        self._bring_up_to_date(type_, native)
        is_stand_in = stand_in_for(type_.cls) is not None
        update = (
            self._update_length
            if isinstance(type_, List)
            else self._update_contents
            if is_stand_in
            else self._update_fields
        )
        routine = self._routine(update, type_, PTR).pointer(f)
        turns.log(f, self._python(type_, native), native, routine, is_stand_in)
        native[stamp] = f.context[c.EPOCH] + 1

    def _claim_item(self, type_: Heap, native: Value, index: Value) -> None:
        f = native.code
        self._require_writable(type_, native)
        self._require_item(type_, native, index)
        routine = self._routine(self._update_item, type_, PTR).pointer(f)
        turns.log(f, index.convert("inttoptr", PTR), native, routine, False)
        self._item(type_, native, index)[self.layouts.stamps(type_).item] = f.context[c.EPOCH] + 1

    def _require_writable(self, type_: Heap, native: Value) -> None:
        if self.unit.takes_snapshots:
            with native.code.when(self._is_of_snapshot(type_, native)):
                fail(native.code, TypeError, READ_ONLY)

    def _update_fields(self, type_: Heap, python: Value, native: Value) -> None:
        f = native.code
        for name, flag in self.layouts.stamps(type_).assigned.items():
            with f.when(native[flag].ne(0)):
                native[flag], value = 0, self.outward.field(type_, name, native)
                crossing.complete(f)
                if binding := self._binding(type_, name):
                    with f.when(value.ne(0)):
                        _write_binding(f, binding, value)
                else:
                    crossing.assign(f, python, f.module.name(f, name), value)

    def _update_item(self, type_: Heap, key: Value, native: Value) -> None:
        f, index = native.code, key.convert("ptrtoint", I64)
        with f.when(index < native[self.layouts.stamps(type_).kept]):
            value, python = self.outward.item(type_, native, index), self._python(type_, native)
            crossing.complete(f)
            with f.when(index < python[cpython.SIZE]):
                cpython.incref(f, value)
                _put_item(f, python, index, value)

    def _update_length(self, type_: Heap, python: Value, native: Value) -> None:
        """What others have appended meanwhile stays."""
        f, stamps = native.code, self.layouts.stamps(type_)
        kept = native[stamps.kept]
        tail = crossing.hold(f, cpython.new_list(f, native[s.LENGTH] - kept))
        self.outward.fill_items(type_, tail, native, kept)
        crossing.complete(f)
        propagate_if(f, cpython.set_list_slice(f, python, kept, native[stamps.known], tail).ne(0))

    def _update_contents(self, type_: Heap, python: Value, native: Value) -> None:
        f, place = native.code, self.layouts.stamps(type_).base
        made, base = self.outward.stand_in(type_, native), native[place]
        crossing.complete(f)
        self._charge(type_, native)
        with f.block() as done:
            if type_.cls.merge is not StandIn.merge:
                with f.when(base.ne(0)), f.block() as is_alone:
                    if not _hashes_in_python(type_):
                        f.leave_if(_shows(type_, base, python), is_alone)
                    merge = f.module.object(f, standins.write_changes)
                    crossing.call_patiently(f, merge, f.spill([made, base, python]), 3)
                    f.jump(done)
            run(f, type_.cls, "write", made, python)
        _keep_base(native, place, made)

    def _charge(self, type_: Heap, native: Value) -> None:
        """A stand-in crosses whole, so its size puts off the next turn."""
        f, places = native.code, self.layouts.shape(type_).places
        name, column = next(iter(type_.fields.items()))
        if isinstance(column, List):
            (items,), length = load(native, places[name]), f.variable(I64)
            if type_.cls.layers == 1:
                length.value = items[s.LENGTH]
            else:
                with f.range(0, items[s.LENGTH]) as index:
                    length.value += self._item(column, items, index)[s.POINTER][s.LENGTH]
            f.context[c.DEBT] += length.value * (2 * turns.MISS_NS)


def _rereads(node: Apply) -> bool:
    """Whether it needs the fields of a record, or the length of a list, to be up to date."""
    if node.op is GET_FIELD:
        return is_volatile(node)
    return node.op is LENGTH or (node.op is VISIT and len(node.args) == 1)


def _earlier_uses(node: Apply) -> Iterator[Apply]:
    """The nearest nodes that use the same object on every way to it, and in the same epoch."""
    holder = node.args[0]
    has_epochs, at = not (isinstance(holder.type, Heap) and holder.type.is_lazy), node
    for _ in range(_LOOKBEHIND):
        earlier = at.prev or (at.graph.owner if at.graph else None)
        if not earlier:
            return
        if has_epochs and (earlier.regions or earlier.op is CALL or turn_of(earlier)):
            return
        if earlier.op in _ACCESSES and earlier.args[0] is holder:
            yield earlier
        at = earlier


def _shows(type_: Heap, base: Value, python: Value) -> Value:
    f = base.code
    return run(f, type_.cls, "shows", base, python).eq(f.module.object(f, True))


def _hashes_in_python(type_: Heap) -> bool:
    """Whether other threads may run while its keys are hashed."""
    keys = type_.fields[type_.cls.hashed] if type_.cls.hashed else None
    held = parts(keys.item) if isinstance(keys, List) else ()
    return any(isinstance(part, Heap | Static) and part is not NONE for part in held)


def _keep_base(native: Value, place: Field, base: Value) -> None:
    cpython.incref(native.code, base)
    old, native[place] = native[place], base
    cpython.decref(native.code, old)


def _read_binding(f: Code, binding: Binding) -> Value:
    """The value, or null. Mostly no Python code runs, which would let another thread in."""
    holder, name = f.module.object(f, binding.holder), f.module.name(f, binding.name)
    if type(binding) is OwnAttribute:
        own, missing = crossing.call(f, vars, holder), f.module.object(f, UNBOUND.value)
        return crossing.call(f, crossing.attribute(f, own, f.module.name(f, "get")), name, missing)
    if type(binding) is not Binding:
        return crossing.call(f, type(binding).get, f.module.object(f, binding))
    if type(binding.holder) is CellType:
        return holder[cpython.CELL_CONTENTS]
    if type(binding.holder) is not dict:
        return crossing.attribute(f, holder, name)
    found = f.variable(PTR, cpython.borrow_item(f, holder, name))
    with f.when(found.value.eq(0)):
        found.value = crossing.call(f, Binding.get, f.module.object(f, binding))
    return found.value


def _write_binding(f: Code, binding: Binding, value: Value) -> None:
    holder, name = f.module.object(f, binding.holder), f.module.name(f, binding.name)
    if type(binding.holder) is dict:
        crossing.assign(f, holder, name, value)
    else:
        crossing.call(f, setattr, holder, name, value)
