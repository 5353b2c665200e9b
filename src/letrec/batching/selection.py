"""Which functions are batched, and the function that takes the place of each."""

from letrec.analysis.aliases import Aliases
from letrec.analysis.repetition import repeated_nodes
from letrec.batching.executing import Executor
from letrec.batching.independence import has_independent_products
from letrec.batching.joins import finish_in_arms
from letrec.batching.ledger import ABANDONED, Ledger
from letrec.batching.planning import Planner
from letrec.batching.products import matrix_position, repeated_products
from letrec.batching.replay import Replayer
from letrec.batching.report import Report
from letrec.batching.scheduling import schedule
from letrec.batching.segments import Segmentation
from letrec.batching.staging import Staging
from letrec.batching.writer import Writer
from letrec.ir.cloning import Cloner
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Body, Graph
from letrec.ir.traversal import mentioned
from letrec.primitives.derivative import REQUESTS
from letrec.primitives.host import turn_of
from letrec.primitives.scalar import INVERT
from letrec.transforms.simplify import simplify


def batch_functions(entry: Graph, report: Report) -> None:
    plain = _detach(entry)
    choice = _Choice(plain, report)
    w = Writer(entry, position=None)
    w.ret(w.call(choice.version_of(plain), *entry.parameters))
    simplify(entry)


def _detach(entry: Graph) -> Graph:
    """Give the entry's body to a new function."""
    cloner = Cloner([entry])
    cloner.copy(cloner.graphs.items())
    entry.body = Body(entry)
    return cloner.graphs[entry]


def _called(function: Graph) -> list[Graph]:
    return [target for node in function.walk() if node.op is CALL and (target := callee(node))]


class _Choice:
    def __init__(self, entry: Graph, report: Report) -> None:
        self.report = report
        self.versions: dict[Graph, Graph] = {}
        self.groups = {f: group for group in strongly_connected([entry], mentioned) for f in group}

    def version_of(self, function: Graph) -> Graph:
        """What to call in place of a function, from outside its own recursion."""
        if function not in self.versions:
            self.versions[function] = function
            if any(matrix_position(node) is not None for node in repeated_nodes(function)):
                batched = self._batched(function)
                self.versions[function] = batched or function
                self._look_inside(function, batched)
        return self.versions[function]

    def _look_inside(self, function: Graph, batched: Graph | None) -> None:
        """In a batched function, what it differentiates is left to do. In another, all is."""
        group = self.groups[function]
        for graph in reachable([batched], _called) if batched else group:
            for node in graph.walk():
                if node.op in REQUESTS or (node.op is CALL and not batched):
                    target = callee(node)
                    if target in self.groups and target not in group:
                        assert target
                        node.args[0] = self.version_of(target).constant()

    def _batched(self, root: Graph) -> Graph | None:
        own = reachable([root], _called)
        if all(matrix_position(node) is None for graph in own for node in graph.walk()):
            return None
        if any((turn := turn_of(node)) and turn.waits for graph in own for node in graph.walk()):
            return None
        for graph in own:
            finish_in_arms(graph)
        aliases = Aliases(root)
        segmentation = Segmentation(Staging(root, aliases, repeated_products(root, aliases)))
        is_independent = has_independent_products(segmentation)
        self.report.note(segmentation, is_independent)
        return _write(root, segmentation) if is_independent else None


def _write(root: Graph, segmentation: Segmentation) -> Graph:
    graph = Graph(f"{root.name}.batched", root.position)
    graph.result_type = root.result_type
    args = [graph.add_parameter(parameter.type, parameter.name) for parameter in root.parameters]
    w, types = Writer(graph, position=root.position), Ledger(segmentation.segments)
    ledger, _ = records = Planner(segmentation, types).start(w, args)
    with w.when(w.emit(INVERT, w.get(ledger, ABANDONED))):
        groups = schedule(w, ledger, types)
        with w.when(groups.pays):
            executor = Executor(w, types, records, groups)
            executor.run()
            replayer = Replayer(segmentation, types)
            w.position = None
            w.ret(w.call(replayer.function(root), *args, ledger, *executor.arenas.values()))
            replayer.write_functions()
    # The plan and the replay have to read the same values.
    for function in reachable([graph], _called):
        for node in function.walk():
            node.attr = None if node.op is LOOP else node.attr
    w.position = None
    w.ret(w.call(root, *args))
    return graph
