"""Vectors outside kernels."""

from letrec.analysis.dependence import Forms
from letrec.ir.nodes import Apply, Constant
from letrec.ir.types import Scalar
from letrec.native.assembly import (
    F64,
    I1,
    I8,
    I64,
    PTR,
    VOID,
    Code,
    Field,
    Region,
    Value,
    local,
    vector,
)
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering import vector_math
from letrec.native.lowering.arrays import View
from letrec.native.lowering.streams import load_spaced
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives import lanes as ops
from letrec.primitives.scalar import SELECT
from letrec.transforms.rewriter import identity

_NOWHERE = -(2**63)
_MOST_LEAD = 3


def _lanes(node: Apply) -> int:
    assert isinstance(node.type, Scalar)
    return node.type.lanes


def _multiples(f: Code, step: int, lanes: int) -> Value:
    return Value(f, vector(I64, lanes), f"<{', '.join(f'i64 {step * k}' for k in range(lanes))}>")


def _elements(type_: str) -> Field:
    return Field(0, type_, Region.ELEMENT)


def elementwise(node: Apply, words: Words) -> Words:
    first, words[0].code.spills_vectors = int(node.op is SELECT), True
    words[first:] = [word.spread(_lanes(node)) for word in words[first:]]
    return [vector_math.compute(node, words)]


@lowers(ops.SPLAT)
def splat(f: Code, unit: Unit, node: Apply, value: Words) -> Words:
    return [value[0].spread(_lanes(node))]


@lowers(ops.RAMP)
def ramp(f: Code, unit: Unit, node: Apply, start: Words) -> Words:
    return [start[0].splat(_lanes(node)) + _multiples(f, node.attr, _lanes(node))]


@lowers(ops.ANY_LANE)
def any_lane(f: Code, unit: Unit, node: Apply, mask: Words) -> Words:
    return [mask[0].any()]


@lowers(ops.SUM_LANES)
def sum_lanes(f: Code, unit: Unit, node: Apply, vector: Words) -> Words:
    return [vector[0].fold(Value.__add__)]


class _Access:
    """The elements of one load or store. Bools are bytes here."""

    def __init__(self, node: Apply, array: Words, mask: Words, *indices: Words) -> None:
        view, (self.mask,), steps = View.of(node.args[0], array), mask, node.attr
        f, self.lanes, self.dtype = self.mask.code, self.mask.lanes, view.dtype
        self.type = vector(I8 if view.dtype.kind == "b" else scalar_type(view.dtype), self.lanes)
        size = f.value(I64, view.dtype.itemsize)
        strides = [*view.strides[:-1], size] if steps.is_dense else view.strides
        self.first, self.step = view.data, f.value(I64, 0)
        self.scattered: Value | None = None
        """How far each lane is from where `first` and `step` put it."""
        for (index,), step, stride in zip(indices, steps.axes, strides, strict=True):
            if index.lanes == 1:
                self.first, self.step = self.first + index * stride, self.step + stride * step
            else:
                offsets = index * stride.splat(self.lanes)
                self.scattered = offsets if self.scattered is None else self.scattered + offsets
        self.direction = steps.direction if self.scattered is None else 0
        self.spacing = steps.axes[-1] if self.scattered is None and not any(steps.axes[:-1]) else 0
        """The step, if the lanes go along the last axis."""
        self.is_adjacent = self.step.eq(size * (self.direction or 1))
        if self.scattered is not None or steps.is_dense:
            self.is_adjacent = f.value(I1, self.direction != 0)
        self.is_full = ~(~self.mask).any()
        self.lowest = self.first + (self.direction < 0) * (1 - self.lanes) * view.dtype.itemsize

    @property
    def offsets(self) -> Value:
        spaced = self.step.splat(self.lanes) * _multiples(self.step.code, 1, self.lanes)
        return spaced if self.scattered is None else spaced + self.scattered

    def addresses(self) -> list[Value]:
        """For separate loads and stores, which beat most processors' gathers and scatters."""
        if self.scattered is None:
            return [self.first + self.step * lane for lane in range(self.lanes)]
        offsets = self.offsets
        return [self.first + offsets.lane(lane) for lane in range(self.lanes)]

    def in_memory_order(self, value: Value) -> Value:
        return value.shuffle(value, range(self.lanes)[::-1]) if self.direction < 0 else value

    def in_general(self, *stored: Value) -> Value:
        """A gather or a scatter under the mask. It is long, and so out of line."""
        result, args = VOID if stored else self.type, (self.first, self.offsets, self.mask, *stored)
        name = f"{'scatter' if stored else 'gather'}.{self.dtype}.{self.lanes}"

        @local(result, *(arg.type for arg in args), attributes="noinline cold", name=name)
        def routine(f: Code, first: Value, offsets: Value, mask: Value, *value: Value) -> None:
            addresses = f.emit(vector(PTR, mask.lanes), f"getelementptr i8, {first}, {offsets}")
            if value:
                f.call(VOID, "@llvm.masked.scatter", [*value, addresses, mask])
                f.ret()
            else:
                f.ret(f.call(result, "@llvm.masked.gather", [addresses, mask, f.value(result, 0)]))

        return routine(self.mask.code, *args)


@lowers(ops.LOAD_LANES)
def load(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    at = _Access(node, *operands)
    done = f.label([at.type])
    if ops.is_small_step(at.spacing, at.dtype):
        with f.when(at.is_full & at.step.eq(at.spacing * at.dtype.itemsize)):
            f.jump(done, [load_spaced(at.first, at.dtype, at.spacing, at.lanes)])
    else:
        with f.when(at.is_adjacent):
            if at.direction > 0 and not isinstance(node.args[1], Constant):
                at.lowest.prefetch_ahead()
            found = at.lowest.load_masked(at.type, at.in_memory_order(at.mask))
            f.jump(done, [at.in_memory_order(found)])
    if not at.direction:
        with f.when(at.is_full):
            found = f.value(at.type, 0)
            for lane, address in enumerate(at.addresses()):
                found = found.with_lane(lane, address[_elements(found.element)])
            f.jump(done, [found])
    f.jump(done, [at.in_general()])
    (found,) = f.place(done)
    return [found.ne(0) if at.dtype.kind == "b" else found]


def _lead(node: Apply) -> int:
    """By how many elements an addition is ahead of another write of its trip, if by few."""
    assert node.graph
    forms, leads = Forms(), [0]
    for other in node.graph.body if node.attr.direction > 0 else ():
        if other.op in (ops.ADD_LANES, ops.STORE_LANES) and other.attr.axes == node.attr.axes:
            *others, last = zip(node.args[:-1], other.args[:-1], strict=True)
            if all(identity(ours) == identity(theirs) for ours, theirs in others):
                gap = forms.of(last[0]) - forms.of(last[1])
                leads += [gap.constant] if not gap.terms and gap.constant <= _MOST_LEAD else []
    return max(leads)


def _add_adjacent(lowest: Value, terms: Value, lead: int) -> None:
    """A load stalls if it straddles a recent store, as those for `a[i]` and `a[i + 1]` would.

    So the vector moves back to where the other is, and the lanes that it leaves go singly.
    """
    size, kept = 8 if terms.element == F64 else 4, terms.lanes - lead
    moved = terms.shuffle(terms.like(-0.0), [*[terms.lanes] * lead, *range(kept)])
    (lowest + -lead * size)[_elements(terms.type)] += moved if lead else terms
    for lane in range(kept, terms.lanes):
        (lowest + lane * size)[_elements(terms.element)] += terms.lane(lane)


@lowers(ops.ADD_LANES)
def add(f: Code, unit: Unit, node: Apply, *operands: Words) -> None:
    at, value = _Access(node, *operands[:-1]), operands[-1][0]
    value, one = value.spread(at.lanes), _elements(value.element)
    with f.either(at.is_adjacent) as otherwise:
        mask, terms = map(at.in_memory_order, (at.mask, value))
        with f.either(at.is_full) as partly:
            _add_adjacent(at.lowest, terms, _lead(node) if at.direction else 0)
            partly()
            at.lowest.store_masked(at.lowest.load_masked(at.type, mask) + terms, mask)
        otherwise()
        with f.block() as done:
            if not at.direction:
                with f.when(at.is_full):
                    for lane, address in enumerate(at.addresses()):
                        address[one] += value.lane(lane)
                    f.jump(done)
            offsets, terms = f.reserve(vector(I64, at.lanes)), f.reserve(at.type)
            offsets[Field(0, vector(I64, at.lanes))] = at.mask.select(at.offsets, _NOWHERE)
            terms[Field(0, at.type)] = value
            with f.range(0, at.lanes) as index:
                offset = (offsets + index * 8)[Field(0, I64)]
                with f.when(offset.ne(_NOWHERE)):
                    term = (terms + index * at.dtype.itemsize)[Field(0, one.type)]
                    (at.first + offset)[one] += term


@lowers(ops.STORE_LANES)
def store(f: Code, unit: Unit, node: Apply, *operands: Words) -> None:
    """AMD's processors are slow at masked stores, so those are kept for mixed masks."""
    at, value = _Access(node, *operands[:-1]), operands[-1][0]
    value = value.spread(at.lanes)
    value = value.convert("zext", I8) if at.dtype.kind == "b" else value
    with f.block() as done:
        f.leave_if(~at.mask.any(), done)
        with f.when(at.is_adjacent):
            with f.either(at.is_full) as otherwise:
                at.lowest[_elements(at.type)] = at.in_memory_order(value)
                otherwise()
                at.lowest.store_masked(*map(at.in_memory_order, (value, at.mask)))
            f.jump(done)
        if not at.direction:
            with f.when(at.is_full):
                for lane, address in enumerate(at.addresses()):
                    address[_elements(value.element)] = value.lane(lane)
                f.jump(done)
        at.in_general(value)
