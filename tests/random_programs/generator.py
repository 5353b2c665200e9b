"""Seeded random Python programs.

Every function has the same variables, named by what they hold, so any template fits anywhere.
Floats stay small and loops are bounded, so programs end and finite differences mean something.
"""

import random
import re
from dataclasses import dataclass, replace

PRELUDE = """\
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Box:
    value: float
    items: list
    link: "Box | None" = None

    def bump(self, step):
        self.value = math.sin(self.value + step)
        return self.value


def depth(box):
    return box.value if box.link is None else 0.5 * box.value + depth(box.link)


def weigh(values):
    total = 0.0
    for k, value in enumerate(values):
        total += math.sin(float(value) + k)
    return total


def number(value):
    return 0.25 if value is None else value
"""

# x float (or `np.float64`, or at times an int), n int, u None | int | float, t pair, s list,
# d dict, r record, o Box, a vector of four
VARIABLES = {kind: [f"{kind}0", f"{kind}1"] for kind in "xnutsdroa"}

LOCALS = """x1, n1 = x0 * 0.7 + 0.1, n0 + 1
    | u0, u1 = None if n0 == 2 else x0, n0 if n0 % 2 else x1
    | t0, t1 = (x0, n0), (0.3, 2) | s1 = [x1, 0.4] | d0, d1 = {0: x0, 1: 0.6}, {n0: x1}
    | r0, r1 = {"p": x0, "q": x1}, {"p": 0.2, "q": x0} | o1 = Box(x1, s1) | a1 = a0 * 0.5"""

SUMMARY = (
    "x0 + 0.9 * x1 + 0.01 * n0 + 0.02 * n1 + 0.8 * number(u0) + 0.7 * number(u1) + t0[0] + t1[1]"
    " + weigh(s0) + weigh(s1) + weigh(d0.values()) + r0['p'] * r1['q'] + depth(o0)"
    " + weigh(o1.items) + weigh(a0) + float(a1 @ a1)"
)

# `$k` is any expression of kind k, and `@k` a variable. The first template is a leaf.
EXPRESSIONS = {
    "x": """@x | 0.37 | -1.21 | math.sin($x) | math.tanh($x * $x) | ($x + $x) / 2 | ($x - $x) / 2
        | math.cos($x * $n) | ($x if $b else $x) | @t[0] | @s[$n % 2] | @s[-1] | @d.get($n, $x)
        | @r['p'] | @r['q'] | @o.value | math.sin(depth($o)) | float($a[$n % 4]) | @o.bump($x)
        | math.sin(number($u)) | max($x, $x) | abs($x) | math.sin(sum($s)) | min(@s)
        | float($x) / @n
        | float(np.tanh($a).mean()) | math.sin($a @ $a) | @d[$n % 2] | (lambda z: z * @x)(0.5)
        | math.sin((@u if $b else $x) + 1) | math.sin(@u or $x) | @o.items[0]
        | next((z for z in @s if z > 0), $x) | math.sin(weigh(z * @x for z in @s))
        | np.float64($x) | np.sin($x) | $a[$n % 4] | ($n % 2 if $b else $x) | max(0, $x) | -$x
        | math.sin($x ** 2) | (($x > 0.013) + ($x < 0.51)) / 2
        | ($x * np.float32(2)).itemsize / 8""",
    "n": """@n | 0 | 1 | 3 | -2 | ($n + $n) % 7 | ($n * $n) % 5 | ($n - $n) // 2 | len($s) | @t[1]
        | len(@d) | ($n if $b else $n) | int($b) | 5 % @n | min($n, $n)""",
    "b": """@n > 1 | $x < $x + 0.013 | $n == $n | $n < $n <= $n | @u is None | not $b | ($b and $b)
        | ($b or $b) | isinstance(@u, int) | $n in @d | @s is @s | @o is @o | @o.link is None
        | any(z > 0.51 for z in @s) | @n % 2 == 0 | bool(@n) | (u0 is not None and u0 > 0.11)
        | isinstance($x, np.floating) | type($x) is float | math.isfinite($x / @n)""",
    "u": "@u | None | $x | $n | ($u if $b else $u) | @d.get($n) | ($u or $u) | ($u and $u)",
    "t": "@t | ($x, $n) | ($t if $b else $t) | max(($x, $n), ($x, $n))",
    "s": """@s | [$x, $x] | @s[::-1] | @o.items | (@s + @s)[-4:] | sorted(@s) | [$x] * 2
        | [math.sin(z + @x) for z in @s] | ($s if $b else $s) | list(@d.values()) | [*@s[:2], $x]
        | $a.tolist()""",
    "d": "@d | {0: $x, $n: $x} | dict(@d) | {k: z * @x / 2 for k, z in @d.items()} | {**@d, 1: $x}",
    "r": "@r | {'p': $x, 'q': $x} | ($r if $b else $r) | dict(@r) | {**@r, 'q': $x}",
    "o": "@o | Box($x, $s) | Box($x, $s, @o) | (@o.link or @o) | ($o if $b else $o)",
    "a": """@a | @a[::-1] | @a.copy() | np.sin($a) | ($a + $a) / 2 | np.tanh($a * $x) | @a[:]
        | np.array([$x, $x, 0.5, $x]) | ($a if $b else $a) | np.where(@a > 0.11, $a, $x)
        | @a[np.array([1, 1, 3, 0])] | @a.reshape(2, 2).T.ravel() | np.full(4, $x)
        | np.concatenate([@a[2:], @a[:2]])""",
}

# Their kinks and infinite slopes lie at zero and at ties, and ints stand among their floats.
KINKS = {
    "x": """abs($x) | max(@x, 0) | min(0, @x) | (@x if @x > 0 else 0) | max($x, $x) | min(1, $x)
        | (max(x0, 0.0) + math.log1p(math.exp(-abs(x0)))) | math.sin(math.hypot($x, $x))
        | math.copysign(math.tanh(abs(@x)), @x) | math.sin(math.sqrt(@x ** 2 + x0 ** 2))
        | float(np.max($a)) | math.sin(np.linalg.norm($a)) | float(np.min(@a, initial=0))""",
    "a": """np.maximum($a, 0) | abs($a) | np.where(@a >= 0, @a, 0) | np.clip($a, 0, 1)
        | np.exp(-np.sqrt((@a[:, None] - @a) ** 2)).mean(0) | np.sign(@a) * np.log1p(abs(@a))""",
}

STATEMENTS = """
    @x = $x | @x = $x | @n = $n | @u = $u | @u = $u | @t = $t | @s = $s | @d = $d | @r = $r
    | @o = $o | @a = $a | @x += $x | @x *= math.sin($x) | @x, @n = $t | @x, @x = $x, $x
    | s0, s1 = s1, s0 | a0, a1 = a1, a0 | @s[$n % 2] = $x | @s[$n] += $x | @s.reverse() | @s.sort()
    | @s.append($x) if len(s0) + len(s1) < 12 else None | @x = @s.pop() | @d[$n] = $x
    | @x = @d.pop($n, $x) | @x = @d.setdefault($n, $x) | @r['p'] = $x | @r['q'] -= $x
    | @o.value = $x | @o.value *= math.cos($x) | @o.items = $s | @o.link = Box($x, $s)
    | @o.link = None | @a[$n % 4] = $x | @a[$n] += $x | @a[1:] = $a[:-1] | @a *= np.cos($a)
    | @a[::2] -= $x | @a += np.sin(@a) | @a.reshape(2, 2)[$n % 2] = $x | @a[@a > 0.61] = $x
    | @x = @s[0] = $x | @a[:] = $a | @s[:1] = [$x] | @x = (@x + (x1 := $x)) / 2"""

LOOPS = """for _ in range($n % 4): | for @n in range(3): | for @x in @s[:3]: | for @x in ($x, $x):
    | for @n, @x in enumerate(@s[:3]): | for @n, @x in list(@d.items()): | for @u in (None, $x, $n):
    | for @x, @x in zip(@s[:3], reversed(@s)): | for @x in map(float, @a):"""

# Library code that takes longer to compile than all the rest of a small program.
COSTLY = r"sort|@s\[:1\] =|@a\[@a|@a\[np"

ERRORS = ["ValueError", "IndexError", "KeyError", "ZeroDivisionError", "TypeError"]


@dataclass(frozen=True)
class Place:
    """What a statement may do where it stands."""

    depth: int
    in_loop: bool = False
    in_generator: bool = False
    # Templates that call the functions defined so far.
    calls: tuple = ()
    loops: tuple = ()


class Writer:
    def __init__(self, seed, small, kinks):
        self.random = random.Random(seed)
        self.small = small
        self.kinks = KINKS if kinks else {}
        self.names = 0
        # Leaving kinds out makes the others meet more often, and the program quicker to compile.
        self.absent = {kind for kind in "utdroa" if self.random.random() < 0.55}
        self.absent |= {"d"} if small else set()

    def options(self, text, separator="|"):
        """The templates that mention only the kinds that this program has."""
        templates = [option.strip() for option in text.split(separator)]
        mention = r"(?<=[$@])[a-z]|\b[a-z](?=[01]\b)"
        templates = [t for t in templates if not (self.small and re.search(COSTLY, t))]
        return [t for t in templates if self.absent.isdisjoint(re.findall(mention, t))]

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def fill(self, template, place, depth=2):
        def hole(match):
            sigil, kind = match.groups()
            if sigil == "@" or (kind != "b" and (depth <= 0 or self.random.random() < 0.35)):
                return self.random.choice(VARIABLES[kind])
            choices = self.options(EXPRESSIONS[kind])
            if kind in self.kinks and self.random.random() < 0.5:
                choices = [f"@{kind}", *self.options(self.kinks[kind])]
            if kind == "x" and place.calls and self.random.random() < 0.25:
                choices = place.calls
            text = self.fill(
                self.random.choice(choices[: None if depth > 0 else 1]), place, depth - 1
            )
            return f"({text})" if " " in text else text

        return re.sub(r"([$@])([a-z])", hole, template)

    def block(self, place, most=2):
        inner = replace(place, depth=place.depth - 1)
        count = self.random.randint((1 + most) // 2, most)
        return ["    " + line for _ in range(count) for line in self.statement(inner)]

    def statement(self, place):
        forms = [self.simple] * 7 + [self.leave]
        if place.in_generator:
            forms += [lambda place: [self.fill("yield $x", place)]] * 3
        if place.depth > 0:
            forms += [self.branch, self.loop, self.loop, self.attempt, self.attempt]
        return self.random.choice(forms)(place)

    def simple(self, place):
        return [self.fill(self.random.choice(self.options(STATEMENTS)), place)]

    def leave(self, place):
        ways = ["return" if place.in_generator else "return $x"]
        ways += [f"raise {self.random.choice(ERRORS)}"] + ["break", "continue"] * 2 * place.in_loop
        return [self.fill("if $b:", place), "    " + self.fill(self.random.choice(ways), place)]

    def clause(self, head, place, chance=1.0):
        if self.random.random() >= chance:
            return []
        return [self.fill(head, place), *self.block(place, 2)]

    def branch(self, place):
        first = self.clause("if $b:", place) + self.clause("elif $b:", place, 0.2)
        return first + self.clause("else:", place, 0.5)

    def loop(self, place):
        if self.random.random() < 0.25:
            fuel = self.name("fuel")
            head = [f"{fuel} = 3", self.fill(f"while ({fuel} := {fuel} - 1) >= 0 and $b:", place)]
        else:
            head = [self.fill(self.random.choice([*self.options(LOOPS), *place.loops * 4]), place)]
        return head + self.block(replace(place, in_loop=True)) + self.clause("else:", place, 0.25)

    def attempt(self, place):
        # A `yield` under `finally` is refused: CPython runs that clean-up when it collects.
        cleans = 0 if place.in_generator else 1
        lines = ["try:", *self.block(place)]
        if self.random.random() < 0.2 * cleans:
            return lines + self.clause("finally:", place)
        caught = self.random.choice([*ERRORS, "LookupError", "Exception", "Exception"])
        lines += self.clause(f"except {caught}:", place) + self.clause("else:", place, 0.25)
        return lines + self.clause("finally:", place, 0.3 * cleans)

    def nested(self, place):
        """A closure, a recursive closure or a generator, and the place that can call it."""
        name, form = self.name("inner"), self.random.choice(["closure", "recursive", "generator"])
        body = self.block(replace(place, depth=2, in_generator=form == "generator"))
        if form == "generator":
            body += [self.fill("    yield $x", place), "    yield y"]
            # Beside the first argument of `zip`, a generator has to be a state machine.
            beside = f"for @n, @x in zip(range(3), {name}($x, 0)):"
            loops = (*place.loops, f"for @x in {name}($x, 0):", beside)
            place = replace(place, loops=loops, calls=(*place.calls, f"weigh({name}($x, 0))"))
        else:
            if form == "recursive":
                step = self.fill(f"        y = math.sin($x + {name}(y * $x, k - 1))", place)
                body += ["    if k > 0:", step]
            body += [self.fill("    return math.sin(y + $x)", place)]
            place = replace(place, calls=(*place.calls, f"{name}($x, 2)"))
        shared = sorted(self.assigned(body))
        head = [f"def {name}(y, k):"] + [f"    nonlocal {', '.join(shared)}"] * bool(shared)
        return head + body, place

    @staticmethod
    def assigned(body):
        code = compile("\n".join(["def f():", *body]), "", "exec").co_consts[0]
        return {*code.co_varnames, *code.co_cellvars} & {v for vs in VARIABLES.values() for v in vs}

    def function(self, name, calls, size):
        depth = self.random.choice([2, 2, 3] if self.small else [2, 3, 3])
        lines, place = self.options(LOCALS), Place(depth, calls=calls)
        for _ in range(self.random.choice([0, 1] if self.small else [0, 0, 1, 2])):
            definition, place = self.nested(place)
            lines += definition
        body = self.block(place, size)
        if self.random.random() < (0.15 if self.small else 0.6):
            # Most programs that raise should still have a gradient to check.
            lines += ["try:", *body, "except Exception:", "    x1 = x1 * 0.5"]
        else:
            lines += [line[4:] for line in body]
        # Variables that nobody reads again exercise liveness and dead-code removal.
        read = 0.5 if self.small else 0.7
        terms = [term for term in self.options(SUMMARY, " + ") if self.random.random() < read]
        # The product passes on the class of `x0`.
        lines.append(f"return math.sin(0.1 * ({' + '.join(['x0', *terms])})) + 0 * x0")
        return "\n".join([f"def {name}(x0, s0, a0, o0, n0):", *("    " + line for line in lines)])


def program(seed, small=False, kinks=False):
    """The source of a module with `main(x0, s0, a0, o0, n0)`. A small one has no dict or sort."""
    writer = Writer(seed, small, kinks)
    functions, calls = [], ()
    if writer.random.random() < (0.1 if small else 0.3):
        given = ", ".join(f"{k}0" if k in writer.absent else f"${k}" for k in "xsaon")
        functions, calls = [writer.function("helper", (), 3)], (f"helper({given})",)
    main = writer.function("main", calls, 2 if small else 5)
    return "\n\n\n".join([PRELUDE.rstrip(), *functions, main]) + "\n"
