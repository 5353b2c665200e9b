"""The verifier's rules, applied to just what a transaction has touched."""

from collections.abc import Iterable, Sequence

from letrec.ir.control import EXIT, REPEAT
from letrec.ir.nesting import Nesting
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.traversal import ancestor_in, named_graph, subtree, visible
from letrec.ir.verifier import check_types, fail


class Validation:
    """Checks that IR which was well formed before the open transaction is well formed still."""

    def __init__(self, manager: Nesting, moved: Sequence[Apply]) -> None:
        self.manager = manager
        carried = [node for top in moved for node in subtree(top)]
        users = [user for top in moved for v in (top, *top.results) for user, _ in manager.users(v)]
        nodes = (*manager._touched, *carried, *users)
        self.carried = set(carried)
        self.new_sites = set(manager._new_sites)
        self.nodes = {node: None for node in nodes if node in manager}
        self.supplied: set[tuple[Graph, Node]] = set()

    def run(self, bodies: Iterable[Graph], new_roots: Iterable[Graph]) -> None:
        for graph in bodies:
            if record := self.manager._record_around(graph):
                self.body(record.graph, graph)
        for node in self.nodes:
            self.node(self.function(node), node)
        for root in new_roots:
            if self.manager.is_root(root) and (values := self.manager.captured(root)):
                fail(root, None, f"a root cannot capture {values[0]!r}")

    def function(self, node: Apply) -> Graph:
        return self.manager._home[node].graph

    def body(self, function: Graph, graph: Graph) -> None:
        if not graph.terminator:
            fail(function, graph.body.last or graph.owner, "a body does not end in a terminator")

    def node(self, function: Graph, node: Apply) -> None:
        for region in node.regions:
            self.body(function, region)
        for early in (node.prev, node):
            if early and early.op.terminates and early.next:
                fail(function, early, "a terminator is not last")
        if node.op in (EXIT, REPEAT):
            label = node.attr
            if not isinstance(label, Apply) or ancestor_in(label.graph, node) is not label:
                fail(function, node, "the target does not enclose the node")
        for index, value in enumerate(node.args):
            if graph := named_graph(value):
                if graph.owner:
                    fail(function, node, "a region is used as a function")
                self.body(graph, graph)
                if node in self.carried or (node, index) in self.new_sites:
                    for captured in self.manager.captured(graph):
                        self.available(captured, node)
            elif not isinstance(value, Constant):
                self.available(value, node)
        check_types(function, node)

    def available(self, value: Node, user: Apply) -> None:
        """`value` must be in scope at `user`, or at every place where its closure is formed."""
        owner = self.manager.function_of(value)
        if owner is None or not _listed(value):
            fail(self.function(user), user, f"{value!r} is not defined")
        todo = [user]
        while todo:
            user = todo.pop()
            function = self.function(user)
            if function is owner:
                if not visible(value, user):
                    fail(function, user, f"{value!r} is not defined before this use")
            elif self.manager.is_root(function):
                fail(function, user, f"{value!r} of {owner.name} is out of scope")
            elif (function, value) not in self.supplied and not self.had(function, value):
                self.supplied.add((function, value))
                todo += [site for site, _ in self.manager.graph_users(function)]

    def had(self, function: Graph, value: Node) -> bool:
        """Whether an untouched node already captures `value`, and so was checked earlier."""
        uses = self.manager._records[function].captures.get(value, ())
        return any(user not in self.nodes for user, _ in uses)


def _listed(value: Node) -> bool:
    if isinstance(value, Parameter):
        return value in value.graph.parameters
    return not isinstance(value, Result) or value in value.source.results
