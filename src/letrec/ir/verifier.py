"""The rules of the IR, checked from nothing: the verifier trusts no manager and no pass."""

from collections.abc import Iterator
from typing import NoReturn

from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, fits
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError
from letrec.ir.printer import Printer
from letrec.ir.traversal import definitions, functions, named_graph
from letrec.ir.types import ANY, NEVER

_CONTROL = frozenset({BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN})


def verify(*graphs: Graph) -> None:
    """Raise `IRError` unless the given functions, and all that they reach, are well formed.

    Untyped IR passes too: a type rule is applied only where no operand has the type `ANY`.
    """
    everything = functions(*graphs)
    home = {node: function for function in everything for node in definitions(function)}
    free = _free_values(everything, home)
    for function in everything:
        _Verifier(function, home, free).run()
    for graph in graphs:
        for value in free[graph]:
            raise IRError(f"in {graph.name}: {value!r} of {home[value].name} is out of scope")


def _free_values(everything: list[Graph], home: dict[Node, Graph]) -> dict[Graph, dict[Node, None]]:
    """What each function reads of other functions, itself or through those that it mentions."""
    free: dict[Graph, dict[Node, None]] = {function: {} for function in everything}
    users: dict[Graph, dict[Graph, None]] = {function: {} for function in everything}
    todo = []
    for function in everything:
        for node in function.walk():
            for arg in node.args:
                if graph := named_graph(arg):
                    users[graph][function] = None
                elif home.get(arg, function) is not function:
                    todo.append((function, arg))
    while todo:
        function, value = todo.pop()
        if home[value] is not function and value not in free[function]:
            free[function][value] = None
            todo += [(user, value) for user in users[function]]
    return free


class _Verifier:
    """One walk over a function, which keeps the values and labels that are in scope."""

    def __init__(
        self, function: Graph, home: dict[Node, Graph], free: dict[Graph, dict[Node, None]]
    ) -> None:
        self.function = function
        self.home = home
        self.free = free
        self.visible: set[Node] = set()
        self.labels: set[Apply] = set()

    def fail(self, node: Apply | None, problem: str) -> NoReturn:
        fail(self.function, node, problem)

    def run(self) -> None:
        if self.function.owner:
            self.fail(self.function.owner, "a region is used as a function")
        walks = [self.body(self.function)]
        while walks:
            if region := next(walks[-1], None):
                walks.append(self.body(region))
            else:
                walks.pop()

    def body(self, graph: Graph) -> Iterator[Graph]:
        """Checks one body, and yields each region at the point where it must be checked."""
        if not graph.terminator:
            self.fail(graph.body.last or graph.owner, "a body does not end in a terminator")
        if any(parameter.graph is not graph for parameter in graph.parameters):
            self.fail(graph.owner, "a parameter belongs to another graph")
        defined: list[Node] = list(graph.parameters)
        self.visible.update(defined)
        for node in graph.body:
            self.structure(node, graph)
            self.operands(node)
            check_types(self.function, node)
            self.labels.add(node)
            yield from node.regions
            self.labels.remove(node)
            defined += [node, *node.results]
            self.visible.update([node, *node.results])
        self.visible.difference_update(defined)

    def structure(self, node: Apply, graph: Graph) -> None:
        if node.graph is not graph or any(region.owner is not node for region in node.regions):
            self.fail(node, "the node or one of its regions belongs elsewhere")
        if any(result.source is not node for result in node.results):
            self.fail(node, "a result belongs to another node")
        if node.op.terminates and node.next:
            self.fail(node, "a terminator is not last")
        if node.op in (EXIT, REPEAT) and node.attr not in self.labels:
            self.fail(node, "the target does not enclose the node")

    def operands(self, node: Apply) -> None:
        for index, arg in enumerate(node.args):
            if graph := named_graph(arg):
                for value in self.free[graph]:
                    if self.home[value] is self.function and value not in self.visible:
                        self.fail(node, f"{graph.name} captures {value!r}, which is not in scope")
            elif not isinstance(arg, Node):
                self.fail(node, f"operand {index} is not a node")
            elif not (isinstance(arg, Constant) or arg in self.visible or self.captures(arg)):
                self.fail(node, f"operand {index}, {arg!r}, is not defined before this use")

    def captures(self, value: Node) -> bool:
        return self.home.get(value, self.function) is not self.function


def check_types(function: Graph, node: Apply) -> None:
    """Apply a node's type rule, unless the node computes on untyped operands."""
    if node.op not in _CONTROL and any(arg.type is ANY for arg in node.args):
        return
    try:
        expected = node.op.typing(node)
    except IRError as error:
        fail(function, node, str(error))
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        fail(function, node, f"the operands or the attribute have the wrong form ({error})")
    if node.op.roles and len(node.op.roles.of(node)) != len(node.args):
        fail(function, node, "the operands do not match the primitive's roles")
    if not fits(node.type, expected):
        fail(function, node, f"the type is {node.type} but must be {expected}")
    if node.op is RETURN:
        found, wanted = node.args[0].type, function.result_type
        if found is not NEVER and not fits(found, wanted):
            fail(function, node, f"returns {found} from a function that gives {wanted}")


def fail(function: Graph, node: Apply | None, problem: str) -> NoReturn:
    """Raise an `IRError` that names the function and the node."""
    place = f"in {function.name or 'a function'}"
    if node:
        printer = Printer()
        try:
            printer.function(function)  # so that names agree with `show`
            place += f", at `{printer.line(node)}`"
        except (AttributeError, IndexError, TypeError):  # too malformed to print
            place += f", at {node!r}"
        place += f" ({node.position})" if node.position else ""
    raise IRError(f"{place}: {problem}") from None
