"""How the function of a kernel shares large work among threads: it calls itself for each chunk.

Its last parameter is null, or else points to the index of its chunk and to the *job*. That has the
cut, the nest, room for each chunk's totals, the function, the owners of its results, and its
arguments.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from letrec.native.assembly import I64, PTR, SELF, VOID, Code, Field, Value, Variable, aggregate
from letrec.native.layout import scalar_type
from letrec.native.lowering.bodies import KernelBody
from letrec.native.lowering.nests import KernelNest, Output
from letrec.native.lowering.reductions import Accumulator
from letrec.native.lowering.streams import Stream
from letrec.native.runtime import chunks as runtime
from letrec.native.runtime import structures as s
from letrec.native.runtime.workers import MOST_CHUNKS
from letrec.primitives.scalar import ADD

_INDEX, _JOB = Field(0, I64), Field(8, PTR)
_NEST, _TOTALS, _FUNCTION, _OWNERS = Field(32, PTR), Field(40, PTR), Field(48, PTR), 56


def _sums_floats(output: Output) -> bool:
    return bool(output.op is ADD and output.reduced and output.reduced.dtype.kind == "f")


class Chunks:
    def __init__(self, f: Code) -> None:
        self.f, self._chunk = f, f.parameters[-1]
        self._owners: list[Value] = []

    def owner(self, allocate: Callable[[], Value]) -> Value:
        """That of the next result, which a chunk finds made."""
        owner = self.f.variable(PTR)
        with self.f.either(self._chunk.eq(0)) as otherwise:
            owner.value = allocate()
            otherwise()
            owner.value = self._chunk[_JOB][Field(_OWNERS + 8 * len(self._owners), PTR)]
        self._owners.append(owner.value)
        return self._owners[-1]

    @contextmanager
    def own_part(
        self, nest: KernelNest, body: KernelBody, results: Sequence[Value | Accumulator]
    ) -> Iterator[KernelNest]:
        """What is left for the loops in the `with` block, which is skipped if chunks did all."""
        f, cost = self.f, (body.work + len(nest.streams)) or 1
        is_exact = not body.calls and all(output.stream for output in nest.outputs)
        enough = runtime.LEAST_AT_HAND if is_exact else runtime.LEAST_WORK
        points, least = nest.extents[0], -(-enough // cost)
        for extent in nest.extents[1:]:
            points *= extent
        extents = [f.variable(I64, extent) for extent in nest.extents]
        places = [f.variable(PTR, stream.data) for stream in nest.streams]
        with f.block() as done:
            with f.when(points >= least), f.either(self._chunk.eq(0)) as otherwise:
                f.leave_if(self._share(nest, cost, results).ne(0), done)
                otherwise()
                self._narrow(nest, extents, places)
            data = iter(places)

            def moved(stream: Stream) -> Stream:
                return replace(stream, data=next(data).value)

            yield nest.changed([extent.value for extent in extents], moved)

    def _narrow(self, nest: KernelNest, extents: list[Variable], places: list[Variable]) -> None:
        f, index, job = self.f, self._chunk[_INDEX], self._chunk[_JOB]
        start = index * job[runtime.LENGTH]
        for axis, extent in enumerate(extents):
            with f.when(job[runtime.AXIS].eq(axis)):
                extent.value = (extent.value - start).intrinsic("smin", job[runtime.LENGTH])
                for place, stream in zip(places, nest.streams, strict=True):
                    place.value += start * stream.strides[axis]
        written, rank = [output for output in nest.outputs if output.stream], len(extents)
        for at, output in enumerate(written):
            if _sums_floats(output):
                array = job[_NEST] + 8 * (runtime.HEAD + rank + (runtime.ARRAY_HEAD + rank) * at)
                with f.when((owner := array[runtime.PRIVATE]).ne(0)):
                    offset = index * array[runtime.PRIVATE_SIZE] + s.ELEMENTS
                    places[at - len(written)].value = owner + offset

    def _share(self, nest: KernelNest, cost: int, results: Sequence[Value | Accumulator]) -> Value:
        f, written = self.f, [(o, o.stream) for o in nest.outputs if o.stream]
        words = [*(f.value(I64, n) for n in (len(nest.extents), len(written), cost)), *nest.extents]
        for output, stream in written:
            numbers = stream.dtype.itemsize, _sums_floats(output), 0, 0
            words += [stream.data, *(f.value(I64, n) for n in numbers), *stream.strides]
        types = [x.type if isinstance(x, Value) else scalar_type(x.dtype) for x in results]
        totals = [result for result in results if isinstance(result, Accumulator)]
        room, described = f.reserve(f"[{MOST_CHUNKS * len(totals)} x i64]"), f.spill(words)
        head = [*[f.value(I64, 0)] * 4, described, room, Value(f, PTR, SELF)]
        job = f.spill([*head, *self._owners, *f.parameters[:-1]])
        count = runtime.run_in_chunks(f, described, self._task(types), job)
        for column, total in enumerate(totals):
            with f.range(0, count) as index:
                place = Field(8 * column, scalar_type(total.dtype))
                total.add((room + index * (8 * len(totals)))[place])
                total.end_block()
        return count

    def _task(self, types: Sequence[str]) -> Value:
        f, first = Code(self.f.module, (PTR, I64)), _OWNERS + 8 * len(self._owners)
        job, number = f.parameters
        index = job[runtime.FIRST] + number * job[runtime.STEP]
        args = [job[Field(first + 8 * i, x.type)] for i, x in enumerate(self.f.parameters[:-1])]
        args = [f.context, *args, f.spill([index, job])]
        results = f.call(aggregate(types), job[_FUNCTION].text, args).unpack(types)
        totals = [result for result in results if result.type != PTR]
        for column, total in enumerate(totals):
            (job[_TOTALS] + index * (8 * len(totals)))[Field(8 * column, total.type)] = total
        return Value(self.f, PTR, "@" + f.module.define_once("chunk", VOID, f))
