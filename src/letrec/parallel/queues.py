"""Queues that nothing reads any more, as in a gradient whose value is not asked for."""

from letrec.ir.nodes import Graph
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import Record
from letrec.primitives.heap import APPEND, GET_ITEM, NEW_RECORD
from letrec.primitives.parallel import PIECE, QUEUE
from letrec.transforms.simplify import simplify


def drop_unread_queues(entry: Graph) -> None:
    """What only fed them goes too. Each queue has a type of its own."""
    nodes = list(nodes_in(functions(entry)))
    records = (n.type for n in nodes if n.op is NEW_RECORD and isinstance(n.type, Record))
    fields = (field for record in records if record.cls == PIECE for field in record.fields.items())
    unread = {type_ for name, type_ in fields if name.startswith(QUEUE)}
    unread -= {node.args[0].type for node in nodes if node.op is GET_ITEM}
    writes = [node for node in nodes if node.op is APPEND and node.args[0].type in unread]
    for node in writes:
        assert node.graph
        node.graph.body.remove(node)
    if writes:
        simplify(entry)
