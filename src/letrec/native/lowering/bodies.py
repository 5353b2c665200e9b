"""The body of a kernel, written out at any number of lanes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array
from letrec.native.assembly import Code, Value, vector
from letrec.native.layout import scalar_type
from letrec.native.lowering import vector_math
from letrec.native.lowering.scalars import dtype_of
from letrec.primitives.kernel import Reduce, Sink
from letrec.primitives.scalar import ADD, CAST, DIVIDE, GUARDED_MULTIPLY, SELECT, SPECIAL, SQRT

_Arms = tuple[tuple[Apply, int], ...]
"""Operands of nested selects, the outermost first."""
_DEEPEST = 4
_COST_OF_A_CALL = 24
_COSTS: dict[Primitive, int] = {DIVIDE: 12, SQRT: 20, SELECT: 3, GUARDED_MULTIPLY: 3}


def literal(f: Code, value: Constant, lanes: int = 1) -> Value:
    type_ = vector(scalar_type(dtype_of(value)), lanes)
    return f.value(type_, 0 if value.value is NULL else value.value)


def _counted(sink: Sink, value: Node) -> Node:
    if sink == Reduce(ADD) and isinstance(value, Apply) and value.op is CAST:
        kinds = dtype_of(value.args[0]).kind, dtype_of(value).kind
        return value.args[0] if kinds == ("b", "i") else value
    return value


class KernelBody:
    """A call that only one arm of a select needs is skipped where no lane takes that arm."""

    def __init__(self, f: Code, kernel: Apply, sources: Sequence[tuple[int, int]]) -> None:
        """`sources` say which input each parameter is, and which part of that."""
        self.f, (region,), self._sources = f, kernel.regions, sources
        *steps, produce = region.body
        self.parameters, self.dtypes = region.parameters, list(map(dtype_of, produce.args))
        pairs = zip(region.parameters, kernel.attr.split(kernel.args)[1], strict=True)
        self._constants: dict[Node, Constant] = {
            parameter: value
            for parameter, value in pairs
            if isinstance(value, Constant) and not isinstance(value.type, Array)
        }
        # A count takes the mask itself, which is narrower than the integers.
        self.produced = list(map(_counted, kernel.attr.sinks, produce.args))
        used = {*self.produced, *(arg for step in steps for arg in step.args)}
        steps = [step for step in steps if step in used]
        self.widest = max(dtype_of(x).itemsize for x in (*self.parameters, *steps, *self.produced))
        self.cost = sum(_COSTS.get(step.op, 1) for step in steps)
        """Roughly the instructions for one element in scalar code."""
        self.calls_scalar_code = any(step.op is SPECIAL for step in steps)
        calls = {step for step in steps if step.op is SPECIAL or self._is_call(step)}
        self.calls = bool(calls)
        self.work = self.cost + _COST_OF_A_CALL * self.calls
        self._steps: defaultdict[_Arms, list[Apply]] = defaultdict(list)
        arms = _arms_that_need(steps, self.produced, calls)
        for step in steps:
            self._steps[arms.get(step, ())].append(step)

    def _constant(self, value: Node) -> Constant | None:
        return value if isinstance(value, Constant) else self._constants.get(value)

    def _is_call(self, step: Apply) -> bool:
        last = self._constant(step.args[-1])
        return vector_math.is_call(step, literal(self.f, last).number if last else None)

    def write(self, inputs: Sequence[Sequence[Value]], lanes: int) -> list[Value]:
        """Gives a value for each sink."""
        f, elements = self.f, (inputs[at][part] for at, part in self._sources)
        known = dict[Node, Value](zip(self.parameters, elements, strict=True))

        def value(node: Node) -> Value:
            constant = self._constant(node)
            return literal(f, constant, lanes) if constant else known[node]

        def write(arms: _Arms) -> None:
            for step in self._steps[arms]:
                for index in (1, 2):
                    if (inner := (*arms, (step, index))) in self._steps:
                        test, arm = value(step.args[0]), step.args[index]
                        result = f.variable(vector(scalar_type(dtype_of(arm)), lanes))
                        with f.when((test if index == 1 else ~test).any()):
                            write(inner)
                            result.value = known[arm]
                        known[arm] = result.value
                known[step] = vector_math.compute(step, list(map(value, step.args)))

        write(())
        return list(map(value, self.produced))


def _arms_that_need(
    steps: Sequence[Apply], produced: Sequence[Node], calls: set[Apply]
) -> dict[Node, _Arms]:
    """For each step, the arms outside which nothing needs it. Only those with a call count."""
    if not calls:
        return {}
    needs: dict[Node, _Arms] = dict.fromkeys(produced, ())
    for step in reversed(steps):
        for index, arg in enumerate(step.args):
            arms = needs.setdefault(step, ())
            if step.op is SELECT and index and len(arms) < _DEEPEST:
                arms += ((step, index),)
            pairs = zip(arms, needs.get(arg, arms), strict=False)
            needs[arg] = tuple(ours for ours, _ in takewhile(lambda p: p[0] == p[1], pairs))
    costly = {arm for call in calls for arm in needs[call]}
    return {step: tuple(takewhile(costly.__contains__, needs[step])) for step in steps}
