"""Pictures of IR, as Graphviz text. Only rendering needs the `dot` program."""

from typing import Any

from letrec.dataclass import dataclass
from letrec.ir.control import EXIT, REPEAT
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import IRError
from letrec.ir.printer import Printer, show
from letrec.ir.traversal import named_graph, producer

_GROUP_COLOURS = ("#fde2c8", "#d5e8f7", "#dcf0d4", "#eadcf4", "#fbf3c2", "#f8d7dd")


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture as `dot` text. A notebook shows it, or shows `text` if Graphviz is missing."""

    dot: str
    text: str

    def svg(self) -> str:
        """The picture, laid out by Graphviz."""
        import shutil  # here and below, to keep `import letrec` quick
        import subprocess

        if not shutil.which("dot"):
            raise FileNotFoundError("rendering needs Graphviz: `dot` is not on the PATH")
        return subprocess.run(
            ["dot", "-Tsvg"], input=self.dot, capture_output=True, check=True, encoding="utf-8"
        ).stdout

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        import html
        import shutil

        if shutil.which("dot"):
            return {"text/plain": self.text, "image/svg+xml": self.svg()}
        return {"text/plain": self.text, "text/html": f"<pre>{html.escape(self.text)}</pre>"}


def quoted(text: str) -> str:
    """A DOT string that shows `text` as it is. Graphviz expands backslashes and HTML entities."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def group_colour(number: int) -> str:
    return quoted(_GROUP_COLOURS[number % len(_GROUP_COLOURS)])


def digraph(lines: list[str]) -> str:
    head = 'digraph {\ngraph [fontname="monospace"]\nnode [fontname="monospace" shape=box]\n'
    return head + "".join(line + "\n" for line in lines) + "}\n"


def draw(*functions: Graph) -> Drawing:
    """The functions and all that they reach.

    Closures and regions are clusters inside their owners, and each recursive group has a colour.
    Solid edges carry values, dashed ones mention functions and dotted ones are jumps.
    """
    if any(function.owner for function in functions):
        raise IRError("a region is drawn with its function")
    return Drawing(_Artist(Manager(*functions)).dot(), show(*functions))


class _Artist:
    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.printer = Printer()
        self.ids: dict[object, str] = {}
        self.groups: dict[Graph, int] = {}
        self.lines: list[str] = []
        self.edges: dict[str, None] = {}

    def id(self, thing: object) -> str:
        return self.ids.setdefault(thing, f"n{len(self.ids)}")

    def dot(self) -> str:
        children: dict[Graph | None, list[Graph]] = {}
        for function in self.manager.graphs:
            self.printer.function(function)  # so that names agree with `show`
            children.setdefault(self.manager.parent(function), []).append(function)
        todo: list[Graph | None] = [*reversed(children.get(None, []))]
        while todo:
            if graph := todo.pop():
                self.open_cluster(graph)
                regions = [region for node in graph.body for region in node.regions]
                todo += [None, *reversed(regions + children.get(graph, []))]
            else:
                self.lines.append("}")
        return digraph([*self.lines, *self.edges])

    def open_cluster(self, graph: Graph) -> None:
        self.lines.append(f"subgraph cluster_{self.id(graph)} {{")
        if owner := graph.owner:
            self.lines.append('label="" style=dashed')
            title = ", ".join(map(self.printer.binding, graph.parameters))
            if len(owner.regions) == 2:
                title = title or ("then" if graph is owner.regions[0] else "else")
            self.edges[f"{self.id(owner)} -> {self.id(graph)} [style=bold]"] = None
        else:
            title = self.printer.header(graph)
            if group := self.manager.recursive_group(graph):
                number = self.groups.setdefault(group[0], len(self.groups))
                label = quoted(f"recursive group {number + 1}")
                self.lines.append(f"label={label} style=filled fillcolor={group_colour(number)}")
            else:
                self.lines.append('label="" style=filled fillcolor=white')
        self.lines.append(f"{self.id(graph)} [label={quoted(title or 'body')} style=rounded]")
        for node in graph.body:
            self.node(node)

    def node(self, node: Apply) -> None:
        self.lines.append(f"{self.id(node)} [label={quoted(self.printer.line(node))}]")
        for arg in node.args:
            self.operand(arg, node)
        if node.op in (EXIT, REPEAT):
            self.back_edge(node, node.attr, "dotted")

    def operand(self, value: Node, user: Apply) -> None:
        if function := named_graph(value):
            self.back_edge(user, function, "dashed")
        elif value.graph:
            self.edges[f"{self.id(producer(value) or value.graph)} -> {self.id(user)}"] = None

    def back_edge(self, source: object, target: object, style: str) -> None:
        edge = f"{self.id(source)} -> {self.id(target)} [style={style} constraint=false]"
        self.edges[edge] = None
