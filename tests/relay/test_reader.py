"""Reading text: its forms, its errors, its limits, and a fuzzer."""

import base64
import itertools
import json
import random
import re
import struct
from pathlib import Path

import numpy as np
import pytest

from letrec import CompileError, ir, relay
from letrec.interpreter import eval_function, evaluate
from letrec.relay.source import MAX_CHARACTERS

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1+2*3 -1", 6),
        ("((1, (2, 3)),).0.1.0", 2),
        ("let %x/2 = 4; %x/2// a comment\n", 4),
        ("if (False) { 1 } else if (True) { 2 } else { 3 }", 2),
        ("let %x = match ((1,)) { (%y) => %y }; %x", 1),
        ("-inff < -3e38f", True),
        ('(fn (%x {virtual_device=meta[VirtualDevice][0]}: _, Compiler="/*") { %x })(5)', 5),
        ("extern type Storage\ndef @keep(%s: Storage, %v: int8x4) { %s }\ndef @main() { 1 }", 1),
        ("type A { Odd(B) } type B { Even(A), End, } def @main() { Odd(End()); 1 }", 1),
        ("def @other() { %0 = 2 + 3; 0 } def @main() { %0 }", 5),
    ],
)
def test_forms(text, value):
    assert evaluate("main", relay.loads(text)) == value


def test_free_variables_are_the_parameters_of_a_lone_expression():
    module = relay.loads("free_var %x: int32; free_var %y: int32; %x - %y")
    assert eval_function(module, "main")(y=1, x=5) == 4


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("1 + $1.5", "needs the suffix `f`"),
        ("$1u8", "is not a number"),
        ("$40000i16", "out of range for int16"),
        ("$1e39f", "out of range for float32"),
        ("def @f() { 1 + $}", "unexpected `}`: expected an expression"),
        ("def @f() { 1$", "unexpected end of the file"),
        ("1 +\n\t$é", "unexpected character"),
        ("1 $/* /* */", "never closed"),
        ('#[version = $"0.0.4"] 1', "version must be"),
        ("let %x = 1; let %x = $%x + 1; %x", "in its own definition"),
        ("1 $+ 1i64", "dtypes differ"),
        ("$nn.rellu(1f)", "unknown operator or constructor `nn.rellu`"),
        ("let %f = $add; 1", "cannot infer the types of the operands of `add`"),
        ("let %f = $cast; %f(1)", "needs the attribute `dtype`"),
        ("let %x = let %y = 1; %y; $%y", "is not defined here"),
        ("if ($1) { 1 } else { 2 }", "where bool is needed"),
        ("def @f[A](%x: A) -> int32 { $%x }", "has type A"),
        ("def @f(%x) { %x $+ 1 }", "cannot infer"),
        ("def @f(%x) { $%x(%x) }", "contain itself"),
        ("def @f() { 1 } def $@f() { 2 }", "defined twice"),
        ("def @f(%x: $Lisp[int32]) { 1 }", "unknown type `Lisp`"),
        ("(1, 2).$2", "has no item 2"),
        ("if (True) { let %x = 1; %0 = $%x; 2 } else { %0 }", "outside its scope"),
        ("$meta[relay.Constant][0]", "there is no meta"),
        ("1\n$#[metadata]\n{", "metadata section is malformed"),
    ],
)
def test_errors_give_the_place_and_the_cause(marked, cause):
    lines = marked.partition("$")[0].split("\n")
    with pytest.raises(CompileError, match=re.escape(cause)) as caught:
        relay.loads(marked.replace("$", ""), name="m.rly")
    assert f"m.rly:{len(lines)}:{len(lines[-1]) + 1}\n" in str(caught.value)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t").replace("\n", " \n\n").rstrip(),
    ],
)
def test_files_read_the_same_however_they_were_saved(save, tmp_path):
    clean = PROGRAMS / "dense_with_metadata.rly"
    (tmp_path / "saved.rly").write_bytes(save(clean.read_text()).encode())
    results = [evaluate("main", relay.load(path))[0] for path in (clean, tmp_path / "saved.rly")]
    np.testing.assert_array_equal(*results)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "wide.rly").write_text("1", encoding="utf-16")
    with pytest.raises(CompileError, match="not UTF-8"):
        relay.load(tmp_path / "wide.rly")


def test_metadata_holds_tensors_extents_and_attributes():
    values = np.arange(6, dtype="<i2")
    header = struct.pack("<QQiiiBBH4q", 0xDD5E40F096B4A13F, 0, 1, 0, 3, 0, 16, 1, 1, 2, 3, 12)
    keys = ["relay.Constant", "IntImm", "relay.attrs.BatchMatmulAttrs"]
    flags = {"out_dtype": "", "transpose_a": "0", "transpose_b": "1"}
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": keys, "data": [2, 3, 4]},
        *({"type_key": "Array", "data": [index]} for index in (5, 6, 7)),
        {"type_key": keys[0], "attrs": {"data": "0"}},
        {"type_key": keys[1], "attrs": {"value": "2"}},
        {"type_key": keys[2], "attrs": flags},
    ]
    arrays = [base64.b64encode(header + values.tobytes()).decode()]
    module = relay.loads(f"""
        def @main() -> Tensor[(1, meta[IntImm][0], 2), int16] {{
          nn.batch_matmul(meta[{keys[0]}][0], meta[{keys[0]}][0], meta[{keys[2]}][0])
        }}
        #[metadata] {json.dumps({"root": 1, "nodes": nodes, "b64ndarrays": arrays})}""")
    assert evaluate("main", module).tolist() == [[[5, 14], [14, 50]]]


def test_boxed_integers_are_attributes_and_other_nodes_are_not():
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["runtime.BoxInt", "tir.Var"], "data": [2, 3]},
        *({"type_key": "Array", "data": [index]} for index in (4, 5)),
        {"type_key": "runtime.BoxInt", "repr_str": "3"},
        {"type_key": "tir.Var", "attrs": {}},
    ]
    section = "\n#[metadata]\n" + json.dumps({"root": 1, "nodes": nodes})
    text = "split(arange(0, 6, 1), indices_or_sections=meta[runtime.BoxInt][0]).2"
    assert evaluate("main", relay.loads(text + section)).tolist() == [4, 5]
    with pytest.raises(CompileError, match=r"tir\.Var cannot be an attribute"):
        relay.loads("sum(1, axis=meta[tir.Var][0])" + section)


def test_exhaustiveness_agrees_with_trying_every_value():
    rng = random.Random(0)
    parts = {"_": {0, 1, 2}, "Z": {0}, "S(_)": {1, 2}, "S(Z)": {1}, "S(S(%n))": {2}}
    verdicts = set()
    for _ in range(100):
        rows = [(rng.choice([*parts]), rng.choice([*parts][:4])) for _ in range(rng.randint(1, 7))]
        covered = {pair for a, b in rows for pair in itertools.product(parts[a], parts[b])}
        clauses = ", ".join(f"({a}, {b}) => 0" for a, b in rows)
        text = f"type N {{ Z, S(N) }} def @f(%p: (N, N)) {{ match (%p) {{ {clauses} }} }}"
        verdicts.add(len(covered) == 9)
        if len(covered) == 9:
            relay.loads(text)
        else:
            with pytest.raises(CompileError, match="does not cover"):
                relay.loads(text)
    assert verdicts == {True, False}


@pytest.mark.slow
def test_a_chain_of_ten_thousand_bindings():
    chain = "".join(f"%{n} = add(%{n - 1}, 1) /* ty=int32 */;\n" for n in range(1, 10_000))
    assert evaluate("main", relay.loads(f"%0 = 1;\n{chain}%9999")) == 10_000


def chained(count, link):
    return "%0 = 1;" + "".join(f"%{n + 1} = {link.format(n)};" for n in range(count)) + f"%{count}"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("(" * 100_000, "brackets nest deeper"),
        (" " * MAX_CHARACTERS + "1", "longer than the limit"),
        (chained(60, "(%{0}, %{0})"), "at most 10,000 parts"),
        (chained(300, "ref(%{0})"), "nested 100 deep"),
        (chained(300, "if (True) {{ %{0} }} else {{ 0 }}"), "branches and functions nest"),
        ("def @f(%x: " + "fn() -> " * 2000 + "int32) { 1 }", "at most 100 deep"),
    ],
    ids=range(6),
)
def test_limits(text, limit):
    with pytest.raises(CompileError, match=limit):
        relay.loads(text)


def mutations(seed, count):
    """The sample programs with a few tokens dropped, or replaced by others."""
    rng = random.Random(seed)
    texts = [re.sub(r"//.*", "", path.read_text()) for path in sorted(PROGRAMS.glob("*.rly"))]
    programs = [re.findall(r'"[^"]*"|[%@]?[\w.]+|=>|->|==|<=|>=|!=|#\[\w+\]?|\S', t) for t in texts]
    odd = ["99999999999999999999", "-1", "0", "\0", "?", "_", "None", "[]", "()", "inff", '""']
    for _ in range(count):
        tokens = list(rng.choice(programs))
        for _ in range(rng.choice([1, 1, 2, 4])):
            at = rng.randrange(len(tokens))
            # A token of the same kind usually gets past the parser, to what lies behind it.
            alike = [token for token in tokens if token[:1] == tokens[at][:1]]
            tokens[at] = rng.choice(rng.choice([alike, alike, tokens, odd, [""]]))
        yield " ".join(tokens)


def test_nothing_but_a_compile_error_comes_out():
    loaded = 0
    for text in mutations(seed=0, count=600):
        try:
            module = relay.loads(text)
        except CompileError as error:
            assert str(error.position) in str(error)
        else:
            ir.verify(*module.ir.values())
            loaded += 1
    assert 0 < loaded < 600
