"""IR as text: typed, with the user's names, and the same from run to run."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from letrec.ir.control import EXIT, REPEAT
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import ANY, NONE, Origin, Scalar

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DEEPEST_INDENT = 40


class Printer:
    """Spells nodes and graphs, giving each a name of its own when it first appears."""

    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._taken: Counter[str] = Counter()

    def _name(self, thing: object, sigil: str, wish: str | None) -> str:
        if thing not in self._names:
            stem = sigil + (wish or "")
            count = self._taken[stem]
            self._taken[stem] += 1
            suffix = str(count) if not wish else f"#{count}" if count else ""
            self._names[thing] = stem + suffix
        return self._names[thing]

    def function_name(self, graph: Graph) -> str:
        return self._name(graph, "@", graph.name)

    def label(self, node: Apply) -> str:
        return self._name((node, "label"), "^", None)

    def operand(self, node: Node) -> str:
        if not isinstance(node, Constant):
            return self._name(node, "%", node.name)
        if isinstance(node.type, Scalar) and node.value is not NULL:
            plain = node.type.origin is Origin.PYTHON
            return str(node.value) if plain else f"{node.type}({node.value})"
        return self._object(node.value)

    def binding(self, node: Node) -> str:
        return self.operand(node) + ("" if node.type is ANY else f": {node.type}")

    def _bindings(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self.binding, nodes))

    def _object(self, value: Any) -> str:
        if isinstance(value, Graph):
            return self.function_name(value)
        if isinstance(value, Node):
            return self.operand(value)
        if isinstance(value, set | frozenset):
            return ", ".join(sorted(map(self._object, value)))
        if type(value) is tuple:
            return ", ".join(map(self._object, value))
        return str(getattr(value, "__name__", None) or _ADDRESS.sub("", repr(value)))

    def _attribute(self, node: Apply) -> str:
        attr = node.attr
        if isinstance(attr, Apply) and (node.op in (EXIT, REPEAT) or attr.regions):
            return self.label(attr)
        if node.op.name == "has_tag":
            # Keys hold object addresses; the members that they select do not.
            return " | ".join(repr(m) for m in node.args[0].type.members if m.key in attr)
        # A blank repr marks a token that matters only by its identity.
        return self._object(attr) or self._name(("token", id(attr)), "$", None)

    def line(self, node: Apply) -> str:
        """One node, without its regions."""
        silent = node.op.terminates or node.type is NONE or (node.regions and node.type is ANY)
        values: list[Node] = [*node.results] or ([] if silent else [node])
        text = f"{self._bindings(values)} = {node.op.name}" if values else node.op.name
        if node.attr is not None:
            text += f"[{self._attribute(node)}]"
        if node.args:
            text += f"({', '.join(map(self.operand, node.args))})"
        return f"{text} {self.label(node)}" if node.regions else text

    def header(self, function: Graph) -> str:
        result = "" if function.result_type is ANY else f" -> {function.result_type}"
        return f"def {self.function_name(function)}({self._bindings(function.parameters)}){result}"

    def _opening(self, region: Graph) -> str:
        return f"{{ |{self._bindings(region.parameters)}|" if region.parameters else "{"

    def function(self, function: Graph) -> str:
        lines = [self.header(function) + " {"]
        todo: list[tuple[int, Apply | Graph | None]] = [(0, None)]
        todo += [(1, node) for node in reversed(function.body)]
        while todo:
            depth, item = todo.pop()
            indent = "  " * min(depth, _DEEPEST_INDENT)
            if item is None:
                lines.append(indent + "}")
            elif isinstance(item, Graph):
                lines[-1] += " " + self._opening(item)
                todo.append((depth, None))
                todo += [(depth + 1, node) for node in reversed(item.body)]
            else:
                lines.append(indent + self.line(item))
                todo += [(depth, region) for region in reversed(item.regions)]
        return "\n".join(lines)


def show(*graphs: Graph) -> str:
    """The text of the given functions and of all that they reach."""
    return "\n\n".join(map(Printer().function, functions(*graphs))) + "\n"
