"""The printer, the verifier and the drawings."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from toolkit.nested_programs import PURE, declare, define, x

from letrec.analysis import CallGraph
from letrec.errors import Position
from letrec.ir import (
    FLOAT,
    INT,
    Builder,
    IRError,
    Manager,
    Module,
    constant,
    draw,
    show,
    union,
    verify,
)
from letrec.primitives.scalar import ADD, LESS, SUBTRACT

HOSTILE = 'a"]; b -> c [label="<script>&amp;\\N\né'


def countdown():
    module = Module()
    tree = module.record("Tree")
    tree.fields["rest"] = union([tree, INT])
    b = module.function("down", {"n": INT}, INT)
    down, n = b.graph, x(b.graph)
    (result,) = b.branch(
        b.apply(LESS, n, 1), lambda: [n], lambda: [b.call(down, b.apply(SUBTRACT, n, 1))]
    )
    result.name = "n"
    b.ret(result)
    return module


def test_a_module_prints_with_its_types_and_names():
    assert str(countdown()).splitlines() == [
        "type Tree = {rest: Tree | int}",
        "",
        "def @down(%n: int) -> int {",
        "  %0: bool = less(%n, 1)",
        "  %n#1: int = if(%0) ^0 {",
        "    exit[^0](%n)",
        "  } {",
        "    %1: int = subtract(%n, 1)",
        "    %2: int = call(@down, %1)",
        "    exit[^0](%2)",
        "  }",
        "  return(%n#1)",
        "}",
    ]


def test_addresses_are_not_printed():
    (main,) = declare("main")
    define(main, constant(object()))
    assert "pure(<object object>)" in show(main)


def test_a_name_is_declared_once():
    with pytest.raises(IRError, match="already has a function named 'down'"):
        countdown().function("down")


def set_operand(node, value):
    node.args[-1] = value


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda test, branch, end: set_operand(test, constant(1.0)), "2 scalars of one dtype"),
        (lambda test, branch, end: set_operand(test, branch.results[0]), "not defined before"),
        (lambda test, branch, end: set_operand(end, branch.regions[1].body.first), "not defined"),
        (lambda test, branch, end: set_operand(end, constant(1.0)), "returns float"),
        (lambda test, branch, end: setattr(test, "type", INT), "must be bool"),
        (lambda test, branch, end: end.graph.body.remove(end), "does not end in a terminator"),
        (lambda test, branch, end: Builder(end.graph, test).ret(constant(1)), "not last"),
        (lambda test, branch, end: setattr(branch.regions[0].terminator, "attr", end), "enclose"),
        (lambda test, branch, end: branch.add_result(FLOAT), "values of types"),
    ],
)
def test_the_verifier_names_the_function_the_node_and_the_fault(damage, message):
    function = countdown()["down"]
    verify(function)
    damage(*function.body)
    with pytest.raises(IRError, match=f"in down, at `.*`: .*{message}"):
        verify(function)


def test_a_closure_is_formed_after_what_it_captures():
    main, inner = declare("main inner")
    builder = Builder(main, position=Position("user.py", 3))
    builder.apply(PURE, inner)
    late = builder.apply(ADD, 1, 2)
    builder.ret(late)
    define(inner, late)
    with pytest.raises(IRError, match=r"\(user.py:3\): inner captures .* not in scope"):
        verify(main)


def nested(name):
    main, inner, even, odd = declare("main inner even odd")
    inner.name = x(main).name = name
    define(main, inner, even)
    define(inner, x(main))
    define(even, odd)
    define(odd, even)
    return main


def test_closures_are_clusters_inside_their_parents_and_groups_are_marked():
    dot, depth, depths = draw(nested("inner")).dot, 0, {}
    for line in dot.splitlines():
        depth += line.endswith("{") - (line == "}")
        if found := re.search(r"def @(\w+)", line):
            depths[found[1]] = depth
    assert depths == {"main": 2, "inner": 3, "even": 2, "odd": 2}
    assert dot.count("recursive group 1") == 2


PICTURES = [draw, lambda main: CallGraph(Manager(main)).draw()]


@pytest.mark.parametrize("picture", PICTURES)
def test_names_stay_inside_their_strings(picture):
    def skeleton(name):
        return re.sub(r'"(\\.|[^"\\])*"', "", picture(nested(name)).dot)

    assert skeleton(HOSTILE) == skeleton("plain")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("picture", PICTURES)
def test_graphviz_shows_names_as_they_are(picture):
    svg = picture(nested(HOSTILE))._repr_mimebundle_()["image/svg+xml"]
    assert HOSTILE.replace("\n", "\\n") in "".join(ElementTree.fromstring(svg).itertext())


def test_without_graphviz_a_notebook_gets_escaped_text(monkeypatch):
    monkeypatch.setenv("PATH", "")
    main, module = nested(HOSTILE), Module()
    module.add(main)
    for shown in (main, module, CallGraph(module)):
        assert "&lt;script&gt;" in shown._repr_mimebundle_()["text/html"]
    with pytest.raises(FileNotFoundError, match="Graphviz"):
        draw(main).svg()
