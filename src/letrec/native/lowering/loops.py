"""The loops of a kernel.

Scalar loops run over the outer axes. Each row has a vector loop, taken where its elements are
adjacent or broadcast. Where doing an element twice does no harm, its last vector overlaps the one
before. A second loop does any other tail, and all of a strided or short row.

That second loop is scalar, unless the body is long or calls `exp` or its like: then it gathers
vectors. Such a body also takes two registers at a time, so as not to wait on its own latency.

A kernel that reduces nothing goes by tiles, with each of the two loops over all the rows of a tile.
A short row then costs little more than its vectors.

Where the processor has masks, the tails of a tile take one vector each, and short rows that are
reduced have a loop of their own. Tails come after the rest, because a load stalls on a recent store
that it overlaps, even in lanes outside the mask.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from letrec.native.assembly import I1, I64, PTR, BasicBlock, Value
from letrec.native.jit import linker
from letrec.native.lowering.arrays import load_element, store_element
from letrec.native.lowering.bodies import KernelBody
from letrec.native.lowering.nests import Input, KernelNest, Output
from letrec.native.lowering.reductions import BLOCK, Accumulator, RowTotals, needs_blocks
from letrec.native.lowering.streams import Stream, is_count
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import calls
from letrec.primitives.scalar import ADD, MAXIMUM

_STRIP = 1 << 16
"""A longer row is done in strips, with a chance for Ctrl-C after each."""
_STRIP_OF_A_SEARCH = 1 << 11
_TILE = 1 << 14
_COPIES = 256
"""The longest strip where an input that was expected to vary along it is constant."""
_PANEL, _NARROW_PANEL, _SAME_CACHE_SET = 512, 32, 1024
"""Rows that cross memory are done so many columns at a time, which then stay in cache."""
_MOST_LANES, _MOST_LANES_IN_A_ROW, _SHORT_ROW = 32, 16, 8
_SHORT_MASKED_ROW, _FEW_ROWS = 5, 12
"""A masked vector beats columns from this length of a reduced row, or with so few rows."""
_COST_OF_A_GATHER, _FEW_VECTORS = 8, 8
_ROWS_AHEAD = 32
_TOTALS = 4
"""Shared by the reductions of a kernel, or they would not fit in the registers."""


@contextmanager
def _pieces(first: Value, last: Value, size: Value) -> Iterator[tuple[Value, Value]]:
    with first.code.range(first, last, size) as start:
        yield start, (start + size).intrinsic("smin", last)


def _search(outputs: Sequence[Output]) -> Accumulator | None:
    """The flag of a kernel that only asks whether any point is true, and may stop once one is."""
    only, *others = outputs
    if others or only.stream or only.op is not MAXIMUM:
        return None
    return next((total for total in only.accumulators if total.dtype.kind == "b"), None)


def write_loops(unit: Unit, body: KernelBody, nest: KernelNest) -> None:
    """The order of the nest is settled, and none of its extents is zero."""
    _Loops(unit, body, nest).write(nest)


class _Loops:
    def __init__(self, unit: Unit, body: KernelBody, nest: KernelNest) -> None:
        self.f, self.unit, self.body = body.f, unit, body
        moved = len(body.parameters) + len(body.produced)
        is_long = body.calls or body.cost >= _COST_OF_A_GATHER * moved
        self.gathers = is_long and not body.calls_scalar_code
        width = linker.vector_bytes(unit.target)
        lanes = width // body.widest * (2 if self.gathers and width < 64 else 1)
        self.lanes = min(lanes, _MOST_LANES_IN_A_ROW if nest.extents[1:] else _MOST_LANES)
        self.masks = width >= 64 and not body.calls and len(nest.extents) > 1

    def write(self, nest: KernelNest) -> None:
        f = self.f
        if nest.extents[1:]:
            least = f.value(I64, min(self.lanes, _SHORT_ROW))
            if self.masks:
                least = nest.keeps(-1).select(least, _SHORT_MASKED_ROW)
            nest = nest.without_short_rows(least, _FEW_ROWS * self.masks)
        full = [x for x in nest.inputs if isinstance(x, Stream) and x.is_full]
        self._is_dense = f.all(self._tests_of_density(nest))
        self._all_vary = f.all([x.strides[-1].ne(0) for x in full])
        self._may_overlap = self._test_of_repetition(nest)
        self._strip = self._strip_length(nest.outputs)
        if any(output.accumulators or output.reduced for output in nest.outputs):
            self._by_rows(nest)
        else:
            self._by_tiles(nest)

    def _by_tiles(self, nest: KernelNest) -> None:
        f, (*outer, length) = self.f, nest.extents
        width = self._panel(nest, ~self._is_dense, self._strip) if outer else self._strip
        with ExitStack() as loops:
            for extent in outer[:-1]:
                nest = nest.at(loops.enter_context(f.range(0, extent)))
            top, bottom = f.value(I64, 0), f.value(I64, 1)
            if outer:
                span = width.intrinsic("smin", length)
                bits = span.like(64) - f.call(I64, "@llvm.ctlz", [span, f.value(I1, True)])
                height = (span.like(_TILE) >> bits) + 1
                top, bottom = loops.enter_context(_pieces(top, outer[-1], height))
            start, stop = loops.enter_context(_pieces(length.like(0), length, width))

            @contextmanager
            def rows() -> Iterator[KernelNest]:
                with f.range(top, bottom) if outer else nullcontext(top) as index:
                    yield nest.at(index) if outer else nest

            done = f.variable(I64, start)
            with f.when(self._has_vector(start, stop)):
                done.value = end = self._end_of_vectors(start, stop)
                with rows() as row:
                    self._vector_loop(start, end, row.inputs, row.outputs)
            if self.masks:
                with f.when(self._is_dense & (done.value < stop)):
                    first, done.value = done.value, stop
                    mask = (stop - first).first_lanes(self.lanes)
                    with rows() as row:
                        inputs = self._adjacent(row.inputs, first, stop)
                        self._step(first, self.lanes, inputs, row.outputs, mask)
            with f.when(done.value < stop), rows() as row:
                self._second_loop(done.value, stop, row.inputs, row.outputs)
            calls.spend(f, ((stop - start) * (bottom - top) >> 3) + 1)

    def _by_rows(self, nest: KernelNest) -> None:
        f, (*outer, length) = self.f, nest.extents
        totals = {
            (at, part): RowTotals(self.unit, stream, part, nest.extents)
            for at, output in enumerate(nest.outputs)
            if outer and output.op is ADD and (stream := output.reduced) and stream.part.kind == "f"
            for part in range(len(output.sinks))
        }

        def sums() -> list[tuple[RowTotals, Stream]]:
            return [(t, x) for (at, _), t in totals.items() if (x := nest.outputs[at].stream)]

        # Long sums are not cut into panels, which would cost them accuracy.
        may_cut = f.all([~self._is_dense, nest.keeps(-1), *(t.is_idle for t in totals.values())])
        start, stop = length.like(0), length
        width = self._panel(nest, may_cut, length) if outer else length
        with f.block() as done:
            if self.masks:
                is_short = self._is_dense & (length <= _FEW_VECTORS * self.lanes)
                with f.when(f.all([is_short, *(total.is_idle for total in totals.values())])):
                    self._by_short_rows(nest)
                    f.jump(done)
            with ExitStack() as loops:
                for axis, extent in enumerate(outer):
                    if axis == len(outer) - 1:
                        start, stop = loops.enter_context(_pieces(start, stop, width))
                    index = loops.enter_context(f.range(0, extent))
                    for total, stream in sums():
                        total.enter(index, extent, stream.strides[0])
                    nest = nest.at(index)
                self._row(nest, start, stop, done)
                for total, stream in sums():
                    total.end_row(stream)
            for total in totals.values():
                total.release()

    def _by_short_rows(self, nest: KernelNest) -> None:
        """A row is one block of its sums, and needs one register for each."""
        f, (*outer, height, length) = self.f, nest.extents
        start, tail = length.like(0), ((length - 1 & self.lanes - 1) + 1).first_lanes(self.lanes)
        with ExitStack() as loops:
            for extent in outer:
                nest = nest.at(loops.enter_context(f.range(0, extent)))
            top, bottom = loops.enter_context(_pieces(start, height, start.like(_TILE)))
            with f.range(top, bottom) as index:
                row, ahead = nest.at(index), nest.at(index + _ROWS_AHEAD).inputs
                later = [x for x in ahead if isinstance(x, Stream) and x.is_full]
                with self._totals_of_a_row(row.outputs) as outputs:
                    inputs, wide = (
                        self._adjacent(row.inputs, start, length),
                        self._widened(outputs, 1),
                    )
                    with f.range(start, length, self.lanes) as at:
                        for x in later:
                            x.at(at).data.prefetch()
                        mask = (at + self.lanes < length).select(tail.like(True), tail)
                        self._step(at, self.lanes, inputs, wide, mask)
                    self._absorb(outputs, wide)
                for output in row.outputs:
                    for total in output.accumulators:
                        total.end_block()
            calls.spend(f, (length * (bottom - top) >> 3) + 1)

    def _tests_of_density(self, nest: KernelNest) -> list[Value]:
        """Elements must be adjacent, or else be one place that is read or combined into."""
        loose = [*nest.inputs, *(output.reduced for output in nest.outputs)]
        tests = [x.is_dense(may_repeat=True) for x in loose if isinstance(x, Stream)]
        for output in nest.outputs:
            may_be_strided = output.is_target or nest.extents[1:]
            if (stream := output.stream) and may_be_strided and not output.reduced:
                tests.append(stream.is_dense(may_repeat=False) | stream.data.eq(0))
        return tests

    def _test_of_repetition(self, nest: KernelNest) -> Value | None:
        """Whether an element may be done twice: nothing is added, or stored where it was read."""
        if self.body.calls_scalar_code or any(output.op is ADD for output in nest.outputs):
            return None
        written = filter(None, (output.stream for output in nest.outputs))
        read = [x for x in nest.inputs if isinstance(x, Stream)]
        return self.f.all([a.data.ne(b.data) for a in written for b in read if a.dtype == b.dtype])

    def _panel(self, nest: KernelNest, may_cut: Value, otherwise: Value) -> Value:
        width = self.f.variable(I64, otherwise)
        with self.f.when(may_cut):
            leaps = nest.leaps()
            is_aligned = (leaps & _SAME_CACHE_SET - 1).eq(0)
            panel = is_aligned.select(leaps.like(_NARROW_PANEL), _PANEL)
            width.value = leaps.ne(0).select(panel, otherwise)
        return width.value

    def _totals(self, outputs: Sequence[Output]) -> int:
        """How many registers each reduction has in the vector loop."""
        count = sum(len(o.sinks) for o in outputs if o.accumulators or o.reduced)
        room = 1 if self.gathers or self.body.calls else _TOTALS
        return max(room // max(count, 1), 1)

    def _strip_length(self, outputs: Sequence[Output]) -> Value:
        """Where a row is summed in float64, each strip is one block of that sum."""
        most = self.f.value(I64, _STRIP_OF_A_SEARCH if _search(outputs) else _STRIP)
        wide = most.like(BLOCK * self.lanes * self._totals(outputs))
        block = wide if self.gathers else self._is_dense.select(wide, BLOCK)
        for output in outputs:
            if (stream := output.reduced) and needs_blocks(output.op, stream.part):
                most = stream.strides[-1].eq(0).select(block, most)
            elif any(needs_blocks(total.op, total.dtype) for total in output.accumulators):
                most = block
        is_copied = self._is_dense & ~self._all_vary
        return is_copied.select(most.intrinsic("smin", _COPIES), most)

    def _row(self, nest: KernelNest, first: Value, last: Value, done: BasicBlock) -> None:
        with self._totals_of_a_row(nest.outputs) as outputs:  # noqa: SIM117
            with _pieces(first, last, self._strip) as (start, stop):
                self._reduce_strip(start, stop, nest.inputs, outputs)
                for output in outputs:
                    for total in output.accumulators:
                        total.end_block()
                calls.spend(self.f, ((stop - start) >> 3) + 1)
                if search := _search(outputs):
                    self.f.leave_if(search.result(), done)

    @contextmanager
    def _totals_of_a_row(self, outputs: Sequence[Output]) -> Iterator[Sequence[Output]]:
        """Gives accumulators to the outputs in which the whole row may go to one place."""
        f = self.f
        outputs = [
            replace(o, accumulators=[Accumulator(f, o.op, o.reduced.part) for _ in o.sinks])
            if o.op and o.reduced
            else o
            for o in outputs
        ]
        yield outputs
        for output in outputs:
            if stream := output.reduced:
                with f.when(stream.strides[0].eq(0) & stream.data.ne(0)):
                    places = stream.places(stream.data)
                    for place, total in zip(places, output.accumulators, strict=True):
                        total.add(load_element(place, stream.part))
                        store_element(place, stream.part, total.result())

    def _reduce_strip(
        self, start: Value, stop: Value, inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        f, done = self.f, self.f.variable(I64, start)
        wide = self._widened(outputs, self._totals(outputs))
        with f.when(self._has_vector(start, stop)):
            done.value = end = self._end_of_vectors(start, stop)
            self._vector_loop(start, end, inputs, wide)
            if not self.gathers:
                self._absorb(outputs, wide)
        self._second_loop(done.value, stop, inputs, wide if self.gathers else outputs)
        if self.gathers:
            self._absorb(outputs, wide)

    def _widened(self, outputs: Sequence[Output], totals: int) -> list[Output]:
        f, shape = self.f, (self.lanes, totals)
        return [
            replace(o, accumulators=[Accumulator(f, a.op, a.dtype, *shape) for a in o.accumulators])
            for o in outputs
        ]

    def _absorb(self, outputs: Sequence[Output], wide: Sequence[Output]) -> None:
        for output, source in zip(outputs, wide, strict=True):
            stream = output.reduced
            with self.f.when(stream.strides[0].eq(0)) if stream else nullcontext():
                for total, lanes in zip(output.accumulators, source.accumulators, strict=True):
                    total.absorb(lanes)

    def _has_vector(self, start: Value, stop: Value) -> Value:
        return self._is_dense & (stop - start >= self.lanes)

    def _end_of_vectors(self, start: Value, stop: Value) -> Value:
        whole = stop - (stop - start & self.lanes - 1)
        return whole if self._may_overlap is None else self._may_overlap.select(stop, whole)

    def _vector_loop(
        self, start: Value, end: Value, inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        f, lanes, last = self.f, self.lanes, end - self.lanes
        inputs, head, done = self._adjacent(inputs, start, end), f.label([I64]), f.label()
        f.jump(head, [start])
        (index,) = f.place(head)
        self._step(index, lanes, inputs, outputs)
        following = index.binary("add nsw", lanes)
        f.leave_if(following > last, tail := done if self._may_overlap is None else f.label())
        f.jump(head, [following])
        if tail is not done:
            f.place(tail)
            f.leave_if(index.eq(last), done)
            f.jump(head, [last])
        f.place(done)

    def _second_loop(
        self, start: Value, stop: Value, inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        lanes = self.lanes if self.gathers else 1
        with self.f.range(start, stop, lanes) as index:
            count = (stop - index).intrinsic("smin", lanes) if self.gathers else None
            self._step(index, lanes, inputs, outputs, count)

    def _adjacent(self, inputs: Sequence[Input], start: Value, stop: Value) -> list[Input]:
        """An input that is constant along the row is read from copies instead.

        One vector of them will do where the stride is looked up. But the inputs that are likely to
        vary share one index, which spares a register for each.
        """
        f, streams = self.f, {at: x for at, x in enumerate(inputs) if isinstance(x, Stream)}
        found = {at: f.variable(PTR, stream.data) for at, stream in streams.items()}
        with f.when(~self._all_vary):
            for at, stream in streams.items():
                if stream.is_full:
                    found[at].value = stream.as_copies(start, stop, _COPIES, self.lanes)
        adjacent = list(inputs)
        for at, stream in streams.items():
            if stream.is_full:
                adjacent[at] = replace(stream, data=found[at].value).dense()
            else:
                adjacent[at] = replace(stream, data=stream.as_one_vector(self.lanes))
        return adjacent

    def _step(
        self,
        index: Value,
        lanes: int,
        inputs: Sequence[Input],
        outputs: Sequence[Output],
        which: Value | None = None,
    ) -> None:
        """The body at `lanes` points from an index on, or at some: a mask, or a count."""
        loaded = [
            x.load(index, lanes, which) if isinstance(x, Stream) else [x.splat(lanes)]
            for x in inputs
        ]
        values = self.body.write(loaded, lanes)
        for output in outputs:
            self._deliver(output, index, [values[sink] for sink in output.sinks], which)

    def _deliver(
        self, output: Output, index: Value, parts: Sequence[Value], which: Value | None
    ) -> None:
        f, stream = self.f, output.stream

        def accumulate() -> None:
            mask = which.first_lanes(self.lanes) if is_count(which) else which
            for total, value in zip(output.accumulators, parts, strict=True):
                total.add(value, mask)

        def store(stream: Stream) -> None:
            is_adjacent = not is_count(which) and parts[0].lanes > 1
            (stream.dense() if is_adjacent else stream).store(index, parts, output.op, which)

        if stream is None:
            accumulate()
        elif output.reduced:
            with f.either(stream.strides[0].eq(0)) as otherwise:
                accumulate()
                otherwise()
                store(stream)
        else:
            with f.when(stream.data.ne(0)) if output.is_target else nullcontext():
                store(stream)
