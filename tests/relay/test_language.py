"""Relay's meaning where it is not Python's, the prelude, and calls from Python."""

import numpy as np
import pytest

import letrec
from letrec import CompileError, relay
from letrec.interpreter import RecursiveClosure, Reference, eval_function, evaluate


def unlinked(value):
    items = []
    while value.tag == "Cons":
        item, value = value.fields
        items.append(item)
    return items


def test_a_graph_node_runs_once_in_the_innermost_scope_of_its_uses(prepare):
    module = relay.loads("""
        def @main(%flag: bool) {
          let %count = ref(0);
          %0 = { ref_write(%count, ref_read(%count) + 1); ref_read(%count) };
          %1 = { ref_write(%count, ref_read(%count) + 100); 5 };
          %2 = ref(0);
          let %bump = fn () { ref_write(%2, ref_read(%2) + 1) };
          %bump(); %bump();
          (if (%flag) { %0 + %1 + %1 } else { %0 }, %0, ref_read(%count), ref_read(%2))
        }""")
    run = prepare(module)
    assert (run(True), run(False)) == ((11, 1, 101, 2), (1, 1, 1, 2))


def test_types_are_inferred_in_any_order(prepare):
    module = relay.loads("""
        def @main() { let %same = fn [T](%x: T) { %x }; (@first((2f, 1)), %same(3), %same(True)) }
        def @first(%pair) { @double(%pair.0) }
        def @double(%x) { %x + %x }""")
    assert prepare(module)() == (4.0, 3, True)


def test_operators_as_values_a_let_in_a_let_and_dtypes_without_a_width(prepare):
    module = relay.loads("""
        def @twice[A](%f: fn (A) -> A, %x: A) -> A { %f(%f(%x)) }
        def @main(%n: int, %x: Tensor[(), float]) -> (int32, float32, int32) {
          let %plus = add;
          let %a = let %n2 = %n * %n;
          %0 = %n2 + 1;
          let %b = %1 = %0 * 2; let %c = %1; %c;
          %plus(%b, %0);
          (%a, @twice(sqrt, %x), (if (%n > 0) { maximum } else { minimum })(%n, 7))
        }""")
    assert prepare(module)(3, 16.0) == (30, 2.0, 7)


def test_the_rest_of_the_prelude(prepare):
    module = relay.loads(
        """
        def @down(%n: int32) { if (%n == 0) { None } else { Some((%n - 1, %n)) } }
        def @step(%total: int32, %x: int32) { (%total + %x, %total) }
        def @main() {
          let %xs = @unfoldr(@down, 3);
          let %tree = Rose(1, Cons(Rose(2, Nil), Cons(Rose(3, Nil), Nil)));
          let %label = match (@tmap(fn (%x: int32) { %x * 7 }, %tree)) { Rose(%x, _) => %x };
          (%xs, @unfoldl(@down, 3), @zip(%xs, @tl(%xs)), @map_accuml(@step, 0, %xs).1,
           @map_accumr(@step, 0, %xs).1, @hd(%xs), @size(%tree), %label,
           @foldr(fn (%x: int32, %rest: int32) { %x - %rest }, 0, %xs))
        }""",
        prelude=True,
    )
    result = prepare(module)()
    lists = [[3, 2, 1], [1, 2, 3], [(3, 2), (2, 1)], [5, 3, 0], [3, 1, 0]]
    assert (list(map(unlinked, result[:5])), result[5:]) == (lists, (3, 3, 7, 2))


def test_a_list_written_out_in_full_is_one_type(prepare):
    links = "".join(f"%{n} = Cons({n}, %{n - 1});" for n in range(1, 301))
    module = relay.loads(f"def @main() {{ %0 = Nil; {links} @sum(%300) }}", prelude=True)
    assert prepare(module)() == 300 * 301 // 2


TREES = """
    type Tree { Leaf(float64), Fork(Tree, Tree) }
    def @weigh(%t: Tree, %w: float64) -> float64 {
      match (%t) { Leaf(%x) => %x * %w, Fork(%a, %b) => @weigh(%a, %w) * @weigh(%b, %w) }
    }
    def @left(%t: Tree) { match? (%t) { Fork(%a, _) => %a } }
    def @tick(%r: ref(int32)) { ref_write(%r, ref_read(%r) + 1); %r }
    def @norm(%x: Tensor[(2, ?), float32]) { sum(%x * %x) }
    def @square(%x: float64) { %x * %x }
    def @twice(%f: fn(float64) -> float64, %x: float64) { %f(%f(%x)) }
"""


@pytest.fixture(scope="module")
def trees():
    module = relay.loads(TREES)
    Leaf, Fork = module.constructors["Leaf"], module.constructors["Fork"]
    return module, Fork(Leaf(np.float64(2)), Fork(Leaf(np.float64(3)), Leaf(np.float64(5))))


def test_data_references_and_functions_cross(trees, prepare):
    module, tree = trees
    assert prepare(module, "weigh")(tree, w=2) == 240
    assert prepare(module, "left")(tree) is tree.fields[0]
    cell = Reference(np.int32(4))
    assert prepare(module, "tick")(cell) is cell
    assert repr((cell, tree)) == "(ref(5), Fork(Leaf(2.0), Fork(Leaf(3.0), Leaf(5.0))))"
    assert prepare(module, "twice")(module["square"], np.array(3.0)) == 81
    with pytest.raises(relay.MatchError):
        prepare(module, "left")(tree.fields[0])


def test_arguments_are_held_to_the_signature(trees, prepare):
    module, tree = trees
    norm, wrong_type = prepare(module, "norm"), (TypeError, CompileError)
    assert norm(np.ones((2, 7), np.float32)) == 14
    with pytest.raises(ValueError, match=r"%x of @norm needs Tensor\[\(2, \?\), float32\]"):
        norm(np.ones((3, 7), np.float32))
    for args in [(np.ones((2, 7)),), (np.ones(2, np.float32),), (1.0,), ()]:
        with pytest.raises(wrong_type, match="%x"):
            norm(*args)
    with pytest.raises(wrong_type, match="%t of @weigh needs float64"):
        prepare(module, "weigh")(module.constructors["Leaf"](1), 1.0)
    with pytest.raises(wrong_type, match="%r of @tick needs ref"):
        prepare(module, "tick")(tree)


def test_gradients_and_calls_from_compiled_python(trees):
    module, tree = trees
    weigh = module["weigh"]
    by_tree, by_weight = letrec.grad(weigh, (0, 1))(tree, 2.0)
    assert (repr(by_tree), by_weight) == ("Fork(Leaf(120.0), Fork(Leaf(80.0), Leaf(48.0)))", 360)
    assert letrec.jit(lambda t, w: weigh(t, w) + 1)(tree, 1.0) == weigh(tree, 1.0) + 1 == 31


@pytest.mark.slow
def test_the_gradient_of_a_network_matches_finite_differences():
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=(1, 2, 5, 5)), rng.normal(size=(3, 2, 3, 3))
    module = relay.loads(
        """def @main(%w: Tensor[(3, 2, 3, 3), float64]) {
          %0 = nn.relu(nn.conv2d(meta[relay.Constant][0], %w, padding=[1, 1]));
          %1 = nn.max_pool2d(%0, pool_size=[2, 2], strides=[2, 2]);
          take(nn.log_softmax(nn.batch_flatten(%1)), 4)
        }""",
        metadata={"relay.Constant": [x]},
    )
    loss, step = eval_function(module, "main"), 1e-6 * rng.normal(size=w.shape)
    slope = np.sum(letrec.grad(module["main"])(w) * step)
    assert slope == pytest.approx((loss(w + step) - loss(w - step)) / 2, rel=1e-6)


def test_the_interpreter_gives_closures_and_takes_them_back():
    module = relay.loads("""
        def @main() {
          let %base = 1 + 2;
          let %raise = fn (%e: int32) { if (%e == 0) { 1 } else { %base * %raise(%e - 1) } };
          %raise
        }
        def @apply(%f: fn(int32) -> int32) { %f(4) }""")
    closure = evaluate("main", module)
    assert isinstance(closure, RecursiveClosure)
    assert (closure.function.name, closure.environment) == ("raise", {"base": 3})
    assert eval_function(module, "apply")(closure) == 81


def test_float16_is_interpreted_and_not_compiled():
    module = relay.loads("1f16 + 2f16")
    assert repr(evaluate("main", module)) == "np.float16(3.0)"
    with pytest.raises(CompileError, match="float16"):
        module["main"]()


def test_a_tensor_inside_data_is_held_to_its_extents():
    module = relay.loads(
        """def @main(%xs: List[Tensor[(3), float32]], %y: Tensor[(3), float32]) {
             concatenate((@hd(%xs), %y)) + sum(@hd(%xs) + %y)
           }""",
        prelude=True,
    )
    cons, nil, y = module.constructors["Cons"], module.constructors["Nil"], np.ones(3, np.float32)
    assert module["main"](cons(y, nil()), y).tolist() == [7] * 6
    with pytest.raises(ValueError, match=r"needs Tensor\[\(3\), float32\], not an extent of 1"):
        module["main"](cons(y[:1], nil()), y)
