"""Which names a function binds, which it takes from outside, and which must live in cells.

A closure takes a variable by value unless it can be assigned after the closure was made. Local
functions defined one after another are linked to each other directly, so recursion needs no cell
and makes no cycle.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from letrec.dataclass import dataclass
from letrec.frontend.source import Definition

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class InlineDefinition(ast.expr):
    """A `def` as an expression, which binds no name."""

    _fields = ("definition",)

    def __init__(self, definition: ast.FunctionDef) -> None:
        self.definition = definition


def parameters(node: Definition) -> list[ast.arg]:
    """All parameters, in the order of the signature."""
    args = node.args
    listed = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg for arg in listed if arg]


def defaults(node: Definition) -> dict[str, ast.expr]:
    positional = [*node.args.posonlyargs, *node.args.args]
    pairs = [
        *zip(
            positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True
        ),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    return {arg.arg: value for arg, value in pairs if value}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's nodes, without those of functions defined in it."""
    todo = [node]
    while todo:
        yield (node := todo.pop())
        if not isinstance(node, Definition):
            todo += ast.iter_child_nodes(node)


def is_only_added_to(name: str, loop: ast.stmt) -> bool:
    """Whether a loop has `name += ...`, and no other use of the name, and never pauses."""
    nodes = list(ast.walk(loop))
    added = {n.target for n in nodes if isinstance(n, ast.AugAssign) and type(n.op) is ast.Add}
    # Patterns, handlers and imports bind a name without a node for it.
    uses = [n for n in nodes if not isinstance(n, ast.Constant) and name in vars(n).values()]
    is_plain = not any(isinstance(node, Definition | InlineDefinition) for node in nodes)
    return bool(uses) and added.issuperset(uses) and is_plain and not yields(loop)


def yields(*nodes: ast.AST) -> bool:
    inner = (part for node in nodes for part in own_nodes(node))
    return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in inner)


def generators_with_results(node: Definition) -> Iterator[ast.FunctionDef]:
    """Those that return a value or take one from `yield from`."""

    def has_result(part: ast.AST) -> bool:
        if isinstance(part, ast.Assign | ast.AnnAssign):
            return isinstance(part.value, ast.YieldFrom)
        return isinstance(part, ast.Return) and part.value is not None

    for function in ast.walk(node):
        if isinstance(function, ast.FunctionDef) and yields(*function.body):  # noqa: SIM102
            if any(has_result(part) for line in function.body for part in own_nodes(line)):
                yield function


def targets(node: Comprehension) -> list[str]:
    """The variables of a comprehension."""
    names = [name for clause in node.generators for name in ast.walk(clause.target)]
    return [n.id for n in names if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


@dataclass(frozen=True)
class _Event:
    """An assignment, or the making of a closure: when it happens and in which loops."""

    node: ast.AST
    time: int
    loops: frozenset[ast.AST]


class Scope(ast.NodeVisitor):
    """The analysis of one function. `children` has those of the functions defined in it."""

    def __init__(self, node: Definition) -> None:
        self.children: dict[Definition, Scope] = {}
        self.globals: set[str] = set()
        self.is_generator = False
        self.captured_targets: set[tuple[Comprehension, str]] = set()
        self.given_attributes: set[str] = set()
        """The variables to whose attributes it assigns."""
        self._nonlocals: set[str] = set()
        self._read: dict[str, None] = {}
        self._assigned: defaultdict[str, list[_Event]] = defaultdict(list)
        self._captures: defaultdict[str, list[_Event]] = defaultdict(list)
        self._loops: list[ast.AST] = []
        self._comprehensions: list[Comprehension] = []
        self._bodies: list[list[ast.stmt]] = []
        self._clock = 0

        for arg in parameters(node):
            self._assign(arg.arg, arg)
        if isinstance(node, ast.Lambda):
            self.visit(node.body)
        else:
            self._visit_body(node.body)

        self.locals = [n for n in self._assigned if n not in self.globals | self._nonlocals]
        mentioned = [*self._read, *self._assigned, *self._captures]
        own = {*self.locals, *self.globals}
        self.free = [n for n in dict.fromkeys(mentioned) if n not in own]
        written_inside = {name for child in self.children.values() for name in child.writes}
        self.writes: set[str] = (self._nonlocals | written_inside) - set(self.locals)
        self.runs: dict[ast.AST, list[ast.FunctionDef]] = {}
        for body in self._bodies if self.children else ():
            for linked, group in groupby(body, lambda s: self._can_link(s, written_inside)):
                run = [s for s in group if linked and isinstance(s, ast.FunctionDef)]
                self.runs.update(dict.fromkeys(run, run))
        self.cells = {n for n in self.locals if n in written_inside or self._assigned_late(n)}

    def _can_link(self, node: ast.stmt, written_inside: set[str]) -> bool:
        if not isinstance(node, ast.FunctionDef) or node.decorator_list:
            return False
        if node.name in self.given_attributes:
            return False
        first, *others = self._assigned[node.name]
        fixed = node.name in self.locals and node.name not in written_inside
        plain = all(isinstance(value, ast.Constant) for value in defaults(node).values())
        return fixed and plain and not others and not first.loops

    def _assigned_late(self, name: str) -> bool:
        return name in self._captures and any(
            assignment.time > capture.time or assignment.loops & capture.loops
            for capture in self._captures[name]
            for assignment in self._assigned[name]
            if capture.node not in self.runs.get(assignment.node, ())
        )

    def _event(self, node: ast.AST) -> _Event:
        self._clock += 1
        return _Event(node, self._clock, frozenset(self._loops))

    def _assign(self, name: str | None, node: ast.AST) -> None:
        if name:
            self._assigned[name].append(self._event(node))

    def _comprehension_of(self, name: str) -> Comprehension | None:
        return next((c for c in reversed(self._comprehensions) if name in targets(c)), None)

    def _visit_body(self, body: list[ast.stmt]) -> None:
        self._bodies.append(body)
        for statement in body:
            self.visit(statement)

    def generic_visit(self, node: ast.AST) -> None:
        for name in node._fields:
            value = getattr(node, name, None)
            if type(value) is not list:
                # Operators and contexts have no fields.
                if isinstance(value, ast.AST) and value._fields:
                    self.visit(value)
            elif value and isinstance(value[0], ast.stmt):
                self._visit_body(value)
            else:
                for child in value:
                    if isinstance(child, ast.AST):
                        self.visit(child)

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def _visit_binder(
        self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar | ast.ClassDef
    ) -> None:
        self.generic_visit(node)
        self._assign(node.name, node)

    def visit_MatchMapping(self, node: ast.MatchMapping) -> None:
        self.generic_visit(node)
        self._assign(node.rest, node)

    def visit_alias(self, node: ast.alias) -> None:
        self._assign(node.asname or node.name.partition(".")[0], node)

    def _visit_yield(self, node: ast.Yield | ast.YieldFrom) -> None:
        self.generic_visit(node)
        self.is_generator = True

    def visit_Name(self, node: ast.Name) -> None:
        if self._comprehensions and self._comprehension_of(node.id):
            return
        if isinstance(node.ctx, ast.Load):
            self._read[node.id] = None
        else:
            self._assign(node.id, node)

    def visit_Global(self, node: ast.Global) -> None:
        self.globals.update(node.names)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        self._nonlocals.update(node.names)

    def _visit_assignment(
        self, node: ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr
    ) -> None:
        if node.value:
            self.visit(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self.visit(target)

    def _visit_loop(self, node: ast.For | ast.While) -> None:
        self._loops.append(node)
        self.generic_visit(node)
        self._loops.pop()

    def _visit_comprehension(self, node: Comprehension) -> None:
        self.visit(node.generators[0].iter)
        self._loops.append(node)
        self._comprehensions.append(node)
        self.generic_visit(node)
        self._comprehensions.pop()
        self._loops.pop()

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name):
            self.given_attributes.add(node.value.id)
        self.generic_visit(node)

    def visit_Lambda(self, node: Definition) -> None:
        for value in [*getattr(node, "decorator_list", ()), *defaults(node).values()]:
            self.visit(value)
        if node not in self.children:
            self.children[node] = Scope(node)
        for name in self.children[node].free:
            if comprehension := self._comprehension_of(name):
                self.captured_targets.add((comprehension, name))
            else:
                self._captures[name].append(self._event(node))

    def visit_InlineDefinition(self, node: InlineDefinition) -> None:
        self.visit_Lambda(node.definition)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.visit_Lambda(node)
        self._assign(node.name, node)

    visit_Assign = visit_AugAssign = visit_AnnAssign = visit_NamedExpr = _visit_assignment
    visit_ExceptHandler = visit_MatchAs = visit_MatchStar = visit_ClassDef = _visit_binder
    visit_Yield = visit_YieldFrom = _visit_yield
    visit_For = visit_While = _visit_loop
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension


def only_reads_keywords(node: Definition) -> bool:
    """Whether `**kwargs` is only passed on or looked into, and so need not be a real dict."""
    name, uses, reads = node.args.kwarg and node.args.kwarg.arg, 0, 0
    for part in ast.walk(node):
        uses += isinstance(part, ast.Name) and part.id == name
        match part:
            case (
                ast.keyword(None, ast.Name(used))
                | ast.Subscript(ast.Name(used), _, ast.Load())
                | ast.Attribute(ast.Name(used), "get" | "items" | "keys" | "values")
                | ast.Compare(_, [ast.In() | ast.NotIn()], [ast.Name(used)])
            ):
                reads += used == name
    return uses == reads
