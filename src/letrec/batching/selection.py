"""Which functions are batched, and the function that takes the place of each."""

from letrec.analysis.aliases import Aliases
from letrec.analysis.call_graph import call_groups
from letrec.analysis.influence import Influence, numbers_in
from letrec.analysis.moves import whole, with_slots
from letrec.analysis.repetition import repeated_nodes
from letrec.batching.executing import Executor
from letrec.batching.independence import has_independent_products
from letrec.batching.joins import finish_in_arms
from letrec.batching.ledger import ABANDONED, DEEPEST, KINDS, QUEUE, Ledger
from letrec.batching.planning import MOST_ELEMENTS, Planner
from letrec.batching.products import repeated_products
from letrec.batching.replay import Replayer
from letrec.batching.report import Report
from letrec.batching.segments import Segmentation
from letrec.batching.staging import Staging
from letrec.infer.routines import routine
from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.components import reachable
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Apply, Body, Graph
from letrec.ir.traversal import functions, nodes_in
from letrec.library.scheduling import schedule
from letrec.primitives import idioms
from letrec.primitives.array import MATMUL
from letrec.primitives.derivative import CUSTOM, REQUESTS
from letrec.primitives.host import turn_of
from letrec.primitives.replay import CALLS
from letrec.primitives.scalar import AND, INVERT, LESS_EQUAL
from letrec.transforms.simplify import simplify
from letrec.vectorize.blocks.claims import claim, matrix_position


def batch_functions(entry: Graph, report: Report) -> None:
    plain = _detach(entry)
    choice = _Choice(plain, report)
    w = Builder(entry, position=None)
    w.ret(w.call(choice.version_of(plain), *entry.parameters))
    claim(nodes_in(functions(*(f for f, version in choice.versions.items() if version is not f))))
    simplify(entry)


def _detach(entry: Graph) -> Graph:
    """Give the entry's body to a new function."""
    cloner = Cloner([entry])
    cloner.copy(cloner.graphs.items())
    entry.body = Body(entry)
    return cloner.graphs[entry]


def _called(function: Graph) -> list[Graph]:
    return [target for node in function.walk() if node.op is CALL and (target := callee(node))]


def _takes_no_derivative(function: Graph) -> Apply | None:
    """A node that has no derivative, and gets a float that comes from a product.

    Batching keeps all such floats in one array, where constants would count as differentiated.
    """

    def has_no_rule(node: Apply) -> bool:
        is_opaque = node.op.roles is None and not (node.op in CALLS or node.op in REQUESTS)
        return is_opaque and any(numbers_in(with_slots([node, *node.results]), "f"))

    nodes = [node for graph in functions(function) for node in graph.walk()]
    if not (opaque := list(filter(has_no_rule, nodes))):
        return None
    influence, products = Influence(function), [whole(n) for n in nodes if n.op is MATMUL]
    for node in opaque:
        operands = node.attr.split(node)[1][: node.attr.fixed] if node.op in CUSTOM else node.args
        if not influence.float_sources(numbers_in(with_slots(operands), "f")).isdisjoint(products):
            return node
    return None


class _Choice:
    def __init__(self, entry: Graph, report: Report) -> None:
        self.report = report
        self.versions: dict[Graph, Graph] = {}
        self.groups = {f: group for group in call_groups(entry) for f in group}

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
                    if target and target in self.groups and target not in group:
                        if node.op in REQUESTS and (refusing := _takes_no_derivative(target)):
                            self.report.note_refusal(target, refusing)
                            continue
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
    w, types = Builder(graph, position=root.position), Ledger(segmentation.segments)
    ledger, _ = records = Planner(segmentation, types).start(w, args)
    with w.when(w.emit(INVERT, idioms.get(w, ledger, ABANDONED))):
        tasks = [idioms.get(w, ledger, name) for name in (QUEUE, KINDS, DEEPEST)]
        scheduler = routine(schedule, *(each.type for each in tasks))
        order, groups, pays = idioms.items(w, w.call(scheduler, *tasks))
        for name in types.arenas.values():
            pays = w.emit(
                AND, pays, w.apply(LESS_EQUAL, idioms.get(w, ledger, name), MOST_ELEMENTS)
            )
        with w.when(pays):
            executor = Executor(w, types, records, order, groups)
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
