"""Questions about strides and address ranges."""

from collections.abc import Sequence

from letrec.native import libc
from letrec.native.assembly import I1, I32, I64, PTR, VOID, Code, Field, Value
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared


def byte_bounds(
    data: Value, extents: Sequence[Value], strides: Sequence[Value], item_size: int
) -> tuple[Value, Value]:
    """The range of addresses that an array lies in. Both are zero if it is empty."""
    start = data.convert("ptrtoint", I64)
    end = start + item_size
    for extent, stride in zip(extents, strides, strict=True):
        reach = (extent - 1) * stride
        start, end = start + reach.intrinsic("smin", 0), end + reach.intrinsic("smax", 0)
    is_filled = data.code.all([extent.ne(0) for extent in extents])
    return is_filled.select(start, 0), is_filled.select(end, 0)


@shared(I1, PTR, I64, PTR, I64, I64, part="geometry")
def restride(f: Code, old: Value, old_rank: Value, new: Value, rank: Value, size: Value) -> None:
    """Finds the strides of a reshaped view, if there is one. `size` is that of an element.

    `old` and `new` hold extents and then strides. From the last axis on, each new axis is cut from
    a run of evenly spaced elements, which takes in old axes for as long as they continue it.
    """
    empty = f.variable(I1, False)
    with f.range(0, rank) as axis:
        empty.value |= (new + axis * 8)[s.INTEGER].eq(0)
    unread, run, stride = f.variable(I64, old_rank), f.variable(I64, 1), f.variable(I64, size)
    with f.range(0, rank) as step:
        place = new + (rank - 1 - step) * 8
        extent = place[s.INTEGER]
        with f.when(~empty.value):
            with f.loop() as fits:
                f.leave_if(run.value.binary("urem", extent).eq(0), fits)
                with f.when(unread.value.eq(0)):
                    f.ret(f.value(I1, False))
                unread.value -= 1
                source = old + unread.value * 8
                length, spacing = source[s.INTEGER], (source + old_rank * 8)[s.INTEGER]
                stride.value = run.value.eq(1).select(spacing, stride.value)
                with f.when(length.ne(1) & spacing.ne(stride.value * run.value)):
                    f.ret(f.value(I1, False))
                run.value *= length
            run.value = run.value.binary("udiv", extent)
        (place + rank * 8)[s.INTEGER] = extent.ne(1).select(stride.value, 0)
        stride.value *= extent
    f.ret(f.value(I1, True))


_START, _END, _IS_WRITTEN = Field(0, I64), Field(8, I64), Field(16, I1)
_CLAIM = 24


@shared(VOID, PTR, I64, I64, I1, part="geometry")
def claim(f: Code, claims: Value, start: Value, end: Value, is_written: Value) -> None:
    with f.when(start.ne(0) & start.ne(end)):
        entry = heap.append(f, claims, _CLAIM)
        entry[_START], entry[_END], entry[_IS_WRITTEN] = start, end, is_written


@shared(I32, PTR, PTR, context=False, part="geometry")
def compare_claims(f: Code, a: Value, b: Value) -> None:
    f.ret(f.call(I32, "@llvm.scmp", [a[_START], b[_START]]))


@shared(I1, PTR, part="geometry")
def are_exclusive(f: Code, claims: Value) -> None:
    count = claims[s.LENGTH]
    libc.qsort(f, claims[s.STORAGE] + s.PAYLOAD, count, _CLAIM, compare_claims.pointer(f))
    any_end, written_end = f.variable(I64), f.variable(I64)
    with f.range(0, count) as index:
        entry = heap.item_address(claims, index, _CLAIM)
        with f.when(entry[_START] < entry[_IS_WRITTEN].select(any_end.value, written_end.value)):
            f.ret(f.value(I1, False))
        any_end.value = any_end.value.intrinsic("smax", entry[_END])
        with f.when(entry[_IS_WRITTEN]):
            written_end.value = written_end.value.intrinsic("smax", entry[_END])
    f.ret(f.value(I1, True))
