"""Giving each derivative its `Plan`, which needs the whole typed program and the names outside."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from letrec.analysis.buffers import Buffers
from letrec.analysis.call_graph import call_groups
from letrec.analysis.moves import all_leaves, slots_within, type_of
from letrec.autodiff.arguments.plan import Field, varied_indices
from letrec.host.bindings import Binding
from letrec.host.closures import nested_code
from letrec.infer.inputs import Revised
from letrec.infer.lattice import with_fields
from letrec.infer.program import Program
from letrec.ir.nodes import Graph
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array, Static, Type, parts
from letrec.primitives.array import written_arrays
from letrec.primitives.derivative import GRADIENT, JVP
from letrec.primitives.heap import field_of
from letrec.primitives.replay import RECORD


def add_plans(program: Program, entry: Graph) -> None:
    """Inner derivatives first, since a plan gives an outer one a copy of its function."""
    for group in call_groups(entry):
        for node in [n for graph in group for n in graph.walk() if n.op in (GRADIENT, JVP, RECORD)]:
            function = named_graph(node.args[0])
            assert function
            varied = [function.parameters[index].type for index in varied_indices(node)]
            links, may_write = own_variables(program, varied), _may_write(function, varied)
            if links or may_write:
                from letrec.autodiff.arguments.state import add_plan

                if add_plan(node, links, may_write) and not carries_state(program):
                    program.choices.verdicts[add_plans] = True
                    raise Revised


def carries_state(program: Program) -> bool:
    """Whether some derivative has state to carry back, which an exception must wait for."""
    return add_plans in program.choices.verdicts


def _may_write(function: Graph, varied: Sequence[Type]) -> bool:
    """A quick test that spares most programs the analysis. A bare array is always scratch."""
    types = [type_ for type_ in varied if not isinstance(type_, Array)]
    slots = set(slots_within(types))
    held = [leaf for t in [*types, *map(type_of, slots)] for leaf in all_leaves(t).values()]
    kinds = {leaf.is_float for leaf in held if isinstance(leaf, Array)}
    if not (slots or kinds):
        return False
    graphs = functions(function)
    writers = [node for graph in graphs for node in graph.walk() if node.op.has(Role.WRITTEN)]
    if any(field_of(node) in slots for node in writers):
        return True
    arrays = (array for node in writers for array in written_arrays(node))
    targets = {a for a in arrays if isinstance(a.type, Array) and a.type.is_float in kinds}
    return bool(targets) and not targets <= Buffers(graphs).base.keys()


def _callables(types: Iterable[Type]) -> Iterator[Any]:
    found = (part for type_ in with_fields(types) for part in parts(type_))
    values = (part.value for part in found if isinstance(part, Static))
    return (value for value in values if callable(value) and not isinstance(value, type))


def _reads(function: Any, binding: Binding) -> bool:
    """Whether this is something that a function or wrapper captures, holds or names."""
    holders = [function]
    if isinstance(function, partial):
        holders.append(function.keywords)
    elif isinstance(function, FunctionType):
        holders += [function.__kwdefaults__, *(function.__closure__ or ())]
        if binding.holder is function.__globals__:
            return any(binding.name in code.co_names for code in nested_code(function.__code__))
    return any(binding.holder is holder for holder in holders)


def own_variables(program: Program, types: Iterable[Type]) -> set[Field]:
    """The outside data that is read through the functions which values of these types hold."""
    fields: set[Field] = set()
    functions = list(_callables(types))
    seen = set(map(id, functions))
    for function in functions:
        held: list[Any] = []
        for binding, name in program.externals.items():
            if _reads(function, binding):
                fields.add((program.globals, name))
                held += _callables([program.globals.fields[name]])
        for binding, value in program.guards.items():
            if callable(value) and _reads(function, binding):
                held.append(value.__func__ if isinstance(value, MethodType) else value)
        functions += (value for value in held if id(value) not in seen)
        seen.update(map(id, held))
    return fields
