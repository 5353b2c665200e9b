"""Private names: inside a class, `__x` stands for `_Class__x`."""

import ast
import re

_PRIVATE = re.compile(r"\b__\w+(?<!__)\b")

# The keywords of a call and of a class pattern are not among them.
_NAME_FIELDS: dict[type[ast.AST], tuple[str, ...]] = {
    ast.Name: ("id",),
    ast.Attribute: ("attr",),
    ast.arg: ("arg",),
    ast.alias: ("name", "asname"),
    ast.ImportFrom: ("module",),
    ast.MatchMapping: ("rest",),
    **dict.fromkeys(
        (ast.FunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar), ("name",)
    ),
}


def parse(text: str) -> ast.Module:
    """The syntax tree of a module, with each name as CPython compiles it."""
    tree = ast.parse(text)
    todo: list[tuple[ast.AST, str]] = [(tree, "")] if _PRIVATE.search(text) else []
    while todo:
        node, owner = todo.pop()
        for child in ast.iter_child_nodes(node):
            in_class = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
            todo.append((child, node.name.lstrip("_") if in_class else owner))  # type: ignore[attr-defined]
        if owner:
            _rename(node, owner)
    return tree


def written_name(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str:
    """The `__name__` of a function. Only the variable that it is bound to is mangled."""
    return str(getattr(node, "written_name", getattr(node, "name", "<lambda>")))


def _rename(node: ast.AST, owner: str) -> None:
    def mangled(name: str) -> str:
        return f"_{owner}{name}" if _PRIVATE.fullmatch(name) else name

    if isinstance(node, ast.FunctionDef):
        vars(node)["written_name"] = node.name
    if isinstance(node, ast.Global | ast.Nonlocal):
        node.names = list(map(mangled, node.names))
    for field in _NAME_FIELDS.get(type(node), ()):
        if name := getattr(node, field):
            setattr(node, field, mangled(name))
