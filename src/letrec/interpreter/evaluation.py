"""`evaluate` and `eval_function`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from letrec.dataclass import dataclass
from letrec.host.wrappers import Lowered
from letrec.interpreter.budget import Budget
from letrec.interpreter.closures import Captures
from letrec.interpreter.kernels import KernelCompiler, Kernels
from letrec.interpreter.machine import Machine, Watcher
from letrec.interpreter.values import inward, outward, same_object
from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError, Primitive
from letrec.ir.traversal import nodes_in, producer
from letrec.ir.types import Scalar
from letrec.primitives.heap import SAME_OBJECT

Functions = Mapping[str, Graph] | Mapping[str, Lowered]


@dataclass(frozen=True, repr=False)
class Step:
    """A node that is about to run. `depth` counts the calls that wait for this one to return."""

    node: Apply
    operands: tuple[Any, ...]
    depth: int

    def __repr__(self) -> str:
        return f"{self.node.op.name}({', '.join(map(str, self.operands))})"


def eval_function(
    module: Functions,
    function: str | Graph | Lowered,
    target: KernelCompiler | None = None,
    *,
    hook: Callable[[Step], object] | None = None,
) -> Callable[..., Any]:
    """Prepare a function of a `letrec.ir.Module` or a Relay module, and give what calls it.

    Primitives are NumPy calls. With a `target`, those on arrays are compiled for it when they
    first run. `hook` sees each step before it is taken.
    """
    return _prepare(module, function, target, _watcher(hook, None))


def evaluate(
    expr: Node | Graph | Lowered | str,
    module: Functions | None = None,
    *,
    steps: int | None = None,
    memory: int | None = None,
    hook: Callable[[Step], object] | None = None,
) -> Any:
    """The value of a node that depends on no parameter, or of a function that has none.

    A name is looked up in `module`. Raises `BudgetExceeded` rather than take more than `steps`
    steps, or allocate more than `memory` bytes in all.
    """
    limits = [math.inf if limit is None else limit for limit in (steps, memory)]
    budget = None if steps is None and memory is None else Budget(*limits)
    function = _as_function(expr) if isinstance(expr, Node) else expr
    return _prepare(module or {}, function, None, _watcher(hook, budget))()


def _watcher(hook: Callable[[Step], object] | None, budget: Budget | None) -> Watcher | None:
    def watch(node: Apply, operands: list[Any], depth: int) -> None:
        if budget:
            budget(node, operands, depth)
        if hook:
            hook(Step(node, tuple(map(outward, operands)), depth))

    return watch if hook else budget


def _graph(function: Graph | Lowered) -> Graph:
    return function.graph if isinstance(function, Lowered) else function


def _prepare(
    module: Functions,
    chosen: str | Graph | Lowered,
    target: KernelCompiler | None,
    watcher: Watcher | None,
) -> Callable[..., Any]:
    function = module[chosen] if isinstance(chosen, str) else chosen
    graph = _graph(function)
    captures = Captures(graph, *map(_graph, module.values()))
    meanings: dict[Primitive, Callable[..., Any]] = {SAME_OBJECT: same_object}
    if target is not None:
        kernels = Kernels(target)
        used = {node.op for node in nodes_in(captures.functions)}
        meanings |= dict.fromkeys(filter(kernels.serves, used), kernels)
    machine = Machine(captures, meanings, watcher)

    def call(*args: Any, **keywords: Any) -> Any:
        if isinstance(function, Lowered):
            return machine.run(graph, function.admit(args, keywords))
        if keywords or len(args) != len(graph.parameters):
            raise TypeError(f"{graph.name} takes {len(graph.parameters)} positional arguments")
        types = [parameter.type for parameter in graph.parameters]
        return outward(machine.run(graph, list(map(inward, args, types))))

    return call


def _as_function(expr: Node) -> Graph:
    """A function that computes `expr` from copies of the nodes that it depends on."""
    values = reachable([expr], lambda value: source.args if (source := producer(value)) else ())
    nodes: set[Apply] = set()
    for value in values:
        source = producer(value)
        if source and (source.op.meaning or source.op is CALL):
            nodes.add(source)
        elif source:
            raise IRError(f"{value!r} comes from control flow: evaluate its function instead")
        elif not isinstance(value, Constant):
            raise IRError(f"the expression is not closed: it reads {value!r}")
    _require_unshared({value for value in values if producer(value)} - {expr}, nodes)
    builder = Builder(Graph("expression"))
    copies: dict[Node, Node] = {}
    for node in _in_order(nodes):
        args = [copies.get(arg, arg) for arg in node.args]
        copies[node] = copy = builder.emit(node.op, *args, attr=node.attr, type=node.type)
        copy.position, copy.regions = node.position, node.regions
        copies |= {result: copy.add_result(result.type) for result in node.results}
    builder.ret(copies.get(expr, expr))
    return builder.graph


def _function_of(node: Apply) -> Graph:
    graph = node.graph
    while graph and graph.owner:
        graph = graph.owner.graph
    if graph is None:
        raise IRError(f"{node!r} belongs to no function")
    return graph


def _in_order(nodes: set[Apply]) -> list[Apply]:
    if len(nodes) <= 1:
        return list(nodes)
    functions = set(map(_function_of, nodes))
    if len(functions) > 1:
        raise IRError("the expression is not closed: it reads a value of another function")
    return [node for node in functions.pop().walk() if node in nodes]


def _require_unshared(values: set[Node], nodes: set[Apply]) -> None:
    """A node outside the expression that has one of its objects could write to it."""
    objects = {value for value in values if not isinstance(value.type, Scalar)}
    for function in {_function_of(node) for node in nodes} if objects else ():
        for user in function.walk():
            if user not in nodes and (shared := objects.intersection(user.args)):
                raise IRError(
                    f"the expression shares {shared.pop()!r} with {user!r}: "
                    "evaluate its function instead"
                )
