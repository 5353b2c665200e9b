"""The arrays that a parallel loop is given, in some of which each trip writes a *row* of its own.

A table has an entry for each, which says where its words lie among the loop's operands. If Python
can see an array, each piece saves its rows first, so that a failure can undo the later pieces.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from letrec.dataclass import dataclass
from letrec.native import libc
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Field, Value, local
from letrec.native.runtime import structures as s

ENTRY = _WORDS, _RANK, _ITEM_SIZE, _AXIS, _STEP, _FIRST = [Field(8 * i, I64) for i in range(6)]
"""The step is zero for an array that is only read. `_FIRST` is where the row of trip 0 is given,
and after it how many indices a row has."""
COUNT, IS_ALL_SEEN = Field(0, I64), Field(8, I64)
HEAD = 16


@dataclass
class _Array:
    entry: Value
    operands: Value

    def _word(self, index: Value | int) -> Value:
        return (self.operands + (self.entry[_WORDS] + index) * 8)[s.INTEGER]

    def extent(self, axis: Value) -> Value:
        return self._word(axis + 2)

    def stride(self, axis: Value) -> Value:
        return self._word(axis + self.entry[_RANK] + 2)

    @property
    def width(self) -> Value:
        return (self.operands + self.entry[_FIRST] * 8 + 8)[s.INTEGER]

    def row(self, trip: Value) -> Value:
        first = (self.operands + self.entry[_FIRST] * 8)[s.INTEGER]
        return first + trip * self.entry[_STEP] * self.width

    def has_rows(self, start: Value, stop: Value) -> Value:
        """Whether those of these trips are in bounds, with no index that wraps round."""
        extent, width = self.extent(self.entry[_AXIS]), self.width
        within = [self.row(trip).compare("ule", extent - width) for trip in (start, stop - 1)]
        most = extent.binary("udiv", width.intrinsic("smax", 1))
        return self.entry.code.all([width > 0, width <= extent, stop - start <= most, *within])

    @property
    def spacing(self) -> Value:
        """The bytes between the rows of neighbouring trips."""
        return _size(self.stride(self.entry[_AXIS]) * self.entry[_STEP] * self.width)

    def bounds(self, trips: tuple[Value, Value] | None = None) -> tuple[Value, Value]:
        """Of the whole array, or of the rows of the trips in a range."""
        f = self.entry.code
        start, end = (f.variable(I64, self._word(1) + more) for more in (0, self.entry[_ITEM_SIZE]))
        with f.range(0, self.entry[_RANK]) as axis:
            ends = [f.value(I64, 0), self.extent(axis) - 1]
            if trips:
                rows = self.row(trips[0]), self.row(trips[1] - 1) + self.width - 1
                ends = list(map(axis.eq(self.entry[_AXIS]).select, rows, ends))
            first, last = (index * self.stride(axis) for index in ends)
            start.value += first.intrinsic("smin", last)
            end.value += first.intrinsic("smax", last)
        return start.value, end.value

    def has_rows_apart(self) -> Value:
        """Whether each step passes over all the axes that follow, or all those before."""
        f, rank = self.entry.code, self.entry[_RANK]
        verdict = f.value(I1, False)
        for is_backwards in (False, True):
            holds, reach = f.variable(I1, True), f.variable(I64, self.entry[_ITEM_SIZE])
            with f.range(0, rank) as index:
                axis = rank - 1 - index if is_backwards else index
                extent, step = self.extent(axis), _size(self.stride(axis))
                holds.value &= (step >= reach.value) | (extent <= 1)
                reach.value += step * (extent - 1)
            verdict |= holds.value
        return verdict

    def is_seen(self, table: Value) -> Value:
        """Whether Python may see it after a failure. A guard counts as seen."""
        owner = self._word(0).convert("inttoptr", PTR)
        is_pythons = owner[s.HOST_ARRAY].ne(0) | owner[s.REFERENCE_COUNT].ne(0)
        return is_pythons | table[IS_ALL_SEEN].ne(0)

    @property
    def is_null(self) -> Value:
        return self._word(0).eq(0)


def _size(stride: Value) -> Value:
    return stride.intrinsic("smax", -stride)


@contextmanager
def _arrays(table: Value, operands: Value, written: bool = True) -> Iterator[_Array]:
    f = table.code
    with f.range(0, table[COUNT]) as index:
        array = _Array(table + index * (8 * len(ENTRY)) + HEAD, operands)
        with f.when(~array.is_null & (array.entry[_STEP].ne(0) | (not written))):
            yield array


@local(I64, PTR, PTR, I64, I64, attributes="noinline")
def bytes_to_save(f: Code, table: Value, operands: Value, start: Value, stop: Value) -> None:
    """For each trip. It is negative if these trips may meet, or could not be undone."""
    total = f.variable(I64)
    with f.block() as refused:
        with _arrays(table, operands) as array:
            low, high = array.bounds()
            f.leave_if(~(array.has_rows(start, stop) & array.has_rows_apart()), refused)
            with _arrays(table, operands, written=False) as other:
                its_low, its_high = other.bounds()
                f.leave_if(
                    other.entry.ne(array.entry) & (low < its_high) & (its_low < high), refused
                )
            with f.when(array.is_seen(table)):
                low, high = array.bounds((start, start + 1))
                f.leave_if(high - low > array.spacing, refused)
                total.value += array.spacing
        f.ret(total.value)
    f.ret(f.value(I64, -1))


@local(VOID, PTR, PTR, PTR, I64, I64, I64, I64, I1, attributes="noinline")
def copy_rows(f: Code, table: Value, operands: Value, room: Value, *rest: Value) -> None:
    """Saves those of some trips, in the room for a wider range of trips, or puts them back."""
    *wave, start, stop, is_undoing = rest
    place = f.variable(PTR, room)
    with _arrays(table, operands) as array, f.when(array.is_seen(table)):
        (first, last), (low, high) = array.bounds((wave[0], wave[1])), array.bounds((start, stop))
        pair = low.convert("inttoptr", PTR), place.value + (low - first)
        libc.memcpy(f, *map(is_undoing.select, pair, pair[::-1]), high - low)
        place.value += last - first
