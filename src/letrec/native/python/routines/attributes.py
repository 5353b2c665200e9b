"""Reading the fields of an object, straight from its memory where `instances` knows the way."""

from functools import cached_property

from letrec.host.entry import Mismatch
from letrec.host.reflection import has_cached_properties
from letrec.native import cpython, instances, libc
from letrec.native.assembly import (
    I1,
    I32,
    I64,
    PTR,
    UNOPTIMISED,
    VOID,
    Code,
    Field,
    Value,
    foreign,
    local,
)
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing
from letrec.native.python.routines.errors import fail, propagate_if
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared

# A plan is the version of the class that it was made for, and then what `instances.plan` gives.
_VERSION, _STORAGE, _KEYS, _KEY_COUNT = Field(0, I64), Field(8, I64), Field(16, PTR), Field(24, I64)
_OFFSETS = 32
_IS_MADE = 1 << 32
_contains = foreign("PySequence_Contains", I32, PTR, PTR)


def new_plan(f: Code, count: int) -> Value:
    """Room for the plan of a record type with this many fields."""
    name = f.module.unique("plan")
    f.module.add(f"@{name} = internal global [{_OFFSETS // 8 + count} x i64] zeroinitializer")
    return Value(f, PTR, f"@{name}")


def _version(cls: Value) -> Value:
    return cls[Field(instances.TYPE_VERSION, I32)].convert("zext", I64) | _IS_MADE


@local(VOID, PTR, PTR, PTR, I1, attributes=f"cold {UNOPTIMISED}")
def make_plan(f: Code, plan: Value, cls: Value, names: Value, is_loose: Value) -> None:
    flag = crossing.hold(f, cpython.new_bool(f, is_loose.convert("zext", I64)))
    words = crossing.call(f, instances.plan, cls, names, flag)
    libc.memcpy(f, plan, words + cpython.BYTES_CONTENT_OFFSET, words[cpython.SIZE])
    plan[_VERSION] |= _IS_MADE


def _values(python: Value, plan: Value, count: Value, is_loose: Value) -> Value:
    """The array of an instance's attributes, in the order of its class's keys, or null.

    If the class `is_loose`, it is also null where the instance may have more than `count`.
    """
    f = python.code
    if instances.VALUES_ARE_INLINE:
        header = python + python[cpython.CLASS][instances.BASIC_SIZE]
        has_others = header[instances.INLINE_COUNT].convert("zext", I64).ne(count)
        is_usable = header[instances.INLINE_VALUES_VALID].ne(0) & ~(is_loose & has_others)
        return is_usable.select(header + instances.INLINE_VALUES, 0)
    found, held = f.variable(PTR), python[instances.MANAGED_DICT]
    if instances.VALUES_ARE_TAGGED:
        has_dict = (held.convert("ptrtoint", I64) & 1).eq(0)
        found.value = has_dict.select(held.like(0), held + 1)
    else:
        found.value = python[instances.MANAGED_VALUES]
        has_dict = found.value.eq(0)
    with f.when(has_dict & held.ne(0)), f.when(held[instances.DICT_KEYS].eq(plan[_KEYS])):
        found.value = held[instances.DICT_VALUES]
    has_grown = plan[_KEYS][instances.KEY_COUNT].ne(plan[_KEY_COUNT])
    return (is_loose & has_grown).select(held.like(0), found.value)


@local(VOID, PTR, PTR, I1, I1, attributes="noinline")
def claim_dict(f: Code, python: Value, native: Value, is_managed: Value, lasts: Value) -> None:
    """It is a mismatch if the call has met an object's `__dict__` as a dict, or later does.

    Only a claim that `lasts` the call can hold the dict, and so keep its address from reuse.
    """
    held = f.variable(PTR)
    with f.either(is_managed) as otherwise:
        # Asking for the dict would make one, and slow the object down for good.
        held.value = python[instances.MANAGED_DICT]
        with f.when(held.value.eq(0) | (held.value.convert("ptrtoint", I64) & 1).ne(0)):
            f.ret()
        otherwise()
        propagate_if(f, (found := cpython.instance_dict(f, python, 0)).eq(0))
        cpython.decref(f, found)
        held.value = found
    with f.when(held.value[cpython.REFERENCES] > 1):
        entry = crossing.remember(f, held.value, 0)
        with f.when(lasts):
            crossing.keep(f, held.value)
            entry[crossing.NATIVE] = native


@local(I1, PTR, PTR, PTR, PTR, PTR, attributes="noinline")
def read_dict(
    f: Code, python: Value, plan: Value, names: Value, missing: Value, out: Value
) -> None:
    """False if the instance has other attributes or another order, or the class fills a gap."""
    held = crossing.hold(f, cpython.instance_dict(f, python, 0))
    position, key, value = f.spill([f.value(I64, 0)]), f.reserve(PTR), f.reserve(PTR)
    has_entry = f.variable(I1, cpython.dict_next(f, held, position, key, value).ne(0))
    with f.range(0, names[cpython.SIZE]) as index:
        name = (names + cpython.TUPLE_ITEMS_OFFSET + index * 8)[s.POINTER]
        with f.block() as done:
            with f.when(has_entry.value), f.when(key[s.POINTER].eq(name)):
                (out + index * 8)[s.POINTER] = value[s.POINTER]
                has_entry.value = cpython.dict_next(f, held, position, key, value).ne(0)
                f.jump(done)
            with f.when((plan + _OFFSETS + index * 8)[s.INTEGER].ne(0)):
                f.ret(f.value(I1, False))
            (out + index * 8)[s.POINTER] = missing
    f.ret(~has_entry.value)


@shared(VOID, PTR, PTR, attributes=UNOPTIMISED)
def require_no_others(f: Code, python: Value, names: Value) -> None:
    """A copy of the object, such as its gradient, would lack those that its type does not know."""
    held = crossing.hold(f, cpython.instance_dict(f, python, 0))
    position, key = f.spill([f.value(I64, 0)]), f.reserve(PTR)
    with f.loop() as done:
        f.leave_if(cpython.dict_next(f, held, position, key, 0).eq(0), done)
        with f.when(_contains(f, names, key[s.POINTER]).ne(1)):
            cpython.clear_error(f)
            fail(f, Mismatch, "other attributes")


def read_field(cls: type, python: Value, name: str) -> Value:
    """What an object or a dict holds, or null. None of the class's own code runs."""
    f, key = python.code, python.code.module.name(python.code, name)
    if cls is dict:
        return cpython.borrow_item(f, python, key)
    if isinstance(getattr(cls, name, None), cached_property):
        return cpython.borrow_item(f, crossing.call(f, vars, python), key)
    read = crossing.stored_attribute if has_cached_properties(cls) else crossing.attribute
    return read(f, python, key)


@shared(VOID, PTR, PTR, PTR, PTR, I1, PTR)
def read_fields(
    f: Code, python: Value, plan: Value, names: Value, missing: Value, is_loose: Value, out: Value
) -> None:
    """Writes to `out` the attributes with these `names`, borrowed, or else `missing`.

    If the class `is_loose`, an object with any other attribute is a mismatch.
    """
    cls, count = python[cpython.CLASS], names[cpython.SIZE]
    with f.block() as slowly:
        with f.when(_version(cls).ne(plan[_VERSION])):
            # That runs Python code, which would let other threads in while a writer is at work.
            f.leave_if(f.context[c.HOLDS_LOCK] & f.context[c.REFUSAL].ne(0), slowly)
            make_plan(f, plan, cls, names, is_loose)
        f.leave_if(plan[_STORAGE].eq(instances.Storage.UNKNOWN), slowly)
        with f.when(plan[_STORAGE].eq(instances.Storage.DICT)):
            f.leave_if(~read_dict(f, python, plan, names, missing, out), slowly)
            f.ret()
        start = f.variable(PTR, python)
        with f.when(plan[_STORAGE].eq(instances.Storage.VALUES)):
            start.value = _values(python, plan, count, is_loose)
            f.leave_if(start.value.eq(0), slowly)
        with f.range(0, count) as index:
            value = (start.value + (plan + _OFFSETS + index * 8)[s.INTEGER])[s.POINTER]
            f.leave_if(value.eq(0) & plan[_STORAGE].ne(instances.Storage.SLOTS), slowly)
            (out + index * 8)[s.POINTER] = value.eq(0).select(missing, value)
        f.ret()
    with f.when(is_loose):
        require_no_others(f, python, names)
    with f.range(0, count) as index:
        name = (names + cpython.TUPLE_ITEMS_OFFSET + index * 8)[s.POINTER]
        found = crossing.attribute(f, python, name)
        (out + index * 8)[s.POINTER] = found.eq(0).select(missing, found)
