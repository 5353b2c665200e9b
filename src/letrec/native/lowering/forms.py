"""The form of a kernel: all that its function is written from, so that it is written only once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Array
from letrec.native.lowering.operands import Interface, Operand, last_step
from letrec.primitives.kernel import Kernel
from letrec.primitives.lanes import is_small_step
from letrec.transforms.fusion.definitions import is_reread, spans
from letrec.transforms.rewriter import identity


@dataclass(frozen=True)
class ArrayForm:
    dtype: np.dtype[Any]
    rank: int
    is_spanning: bool
    is_full: bool
    is_columns: bool
    step: int

    @staticmethod
    def of(node: Apply, operand: Operand, rank: int, is_input: bool) -> ArrayForm:
        arg, dtype = operand.first, operand.dtype(is_input)
        step = last_step(arg) if is_input and dtype.kind in "fiu" else 1
        step = step if step == -1 or is_small_step(step, dtype) else 1
        is_full = not is_reread(arg, node)
        return ArrayForm(dtype, rank, spans(node, arg), is_full, operand.is_columns, step)


@dataclass(frozen=True)
class NumberForm:
    constant: Constant | None = field(compare=False)
    identity: Hashable


@dataclass(frozen=True)
class KernelForm:
    kernel: Kernel
    formula: Hashable
    parameters: tuple[str, ...]
    operands: tuple[ArrayForm | NumberForm, ...]
    input_count: int
    groups: tuple[tuple[int, ...], ...]
    may_inherit: bool
    may_turn: bool

    @staticmethod
    def of(
        node: Apply, interface: Interface, parameters: tuple[str, ...], inherits: bool, turns: bool
    ) -> KernelForm:
        operands: list[ArrayForm | NumberForm] = []
        for operand in interface.operands:
            if isinstance((arg := operand.first).type, Array):
                is_input = operand in interface.inputs
                operands.append(ArrayForm.of(node, operand, arg.type.rank, is_input))
            elif isinstance(arg, Constant):
                operands.append(NumberForm(arg, identity(arg)))
            else:
                operands.append(NumberForm(None, None))
        formula = _formula(node), tuple(interface.sources)
        outputs = len(interface.inputs), tuple(map(tuple, interface.groups))
        return KernelForm(
            node.attr, formula, parameters, tuple(operands), *outputs, inherits, turns
        )


def _formula(kernel: Apply) -> Hashable:
    """A key that two kernels share only if their bodies are the same."""
    (body,) = kernel.regions
    places = {value: at for at, value in enumerate[Node]([*body.parameters, *body.body])}
    key: list[Hashable] = [parameter.type for parameter in body.parameters]
    for step in body.body:
        operands = [places[arg] if arg in places else identity(arg) for arg in step.args]
        key.append((step.op, step.attr, step.type, *operands))
    return tuple(key)
