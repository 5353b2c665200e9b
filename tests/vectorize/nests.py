"""Random loop nests. Their arithmetic is all exactly rounded, so each result has one value."""

import random

import numpy as np

HEADER = """
import math

def part(x, y):
    if x > y:
        return None
    return (x * y, x - y) if x > 0.2 else (y, 1.0)

def root(x):
    while x > 1.5:
        x *= 0.5
        if x < 0.8:
            return -x
    return math.sqrt(x)

def nest(a, b, c, m, w, picks, points, start, stop, t):
    total, count, best, seen = 0.5, 0, t, [0.0]
"""


class Nest:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.floats, self.counters = [], ["t"], ["i"]
        self.carries = self.random.random() < 0.6
        heads = ["range(start, stop)", "range(len(a))", "range(stop - 1, start, -1)", "range(40)"]
        self.lines.append(f"    for i in {self.pick(*heads)}:")
        if seed % 3 == 1:
            self.table()
        self.block(2, self.random.randint(1, 2 if seed % 3 == 1 else 5))
        self.text = HEADER + "\n".join([*self.lines, "    return total, count, best, seen\n"])

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self):
        i, j = self.pick("i", *self.counters), self.pick(*self.counters)
        near = f"{i} - 1", f"{i} + 1", f"{i} + 9", f"{i} - 17", f"2 * {i}", f"stop - {i}", "start"
        far = f"picks[{i}]", f"{i} + {j}", f"({i} + 1) % len(a)", "3"
        return self.pick(i, i, i, i, self.pick(*near), self.pick(*near, *far))

    def element(self, arrays="abcmw"):
        array, other = self.pick(*arrays), self.pick("0", "1", "start", *self.counters[1:])
        first, second = self.pick((self.index(), other), (other, self.index()))
        ways = {"m": f"m[{first}, {second}]", "w": f"w[{first}][{second}]"}
        return ways.get(array, f"{array}[{self.index()}]")

    def number(self, depth=2):
        if not depth:
            listed = f"points[{self.index()}][{self.pick(0, 1)}]"
            rare = "0.5", listed, self.pick(*self.counters) + " * 0.125"
            return self.pick(
                self.element(), self.element("abw"), self.floats[-1], self.pick(*rare, *self.floats)
            )
        x, y = self.number(depth - 1), self.number(self.random.randrange(depth))
        plain = f"({x} + {y})", f"({x} - {y})", f"{x} * {y}", f"{x} / (1 + abs({y}))"
        return self.pick(
            *plain,
            f"min({x}, {y})",
            self.pick(f"math.sqrt({x} + 0.9)", f"root(min(9.0, abs({x})))"),
        )

    def table(self):
        """An inner loop whose trips read what other rows and columns have written."""
        self.lines += ["        m[i + 2, 2] = a[i]"] * self.pick(0, 0, 1)
        self.lines.append(f"        for k in range({self.pick('25', 'start, stop')}):")
        turned = self.random.random() < 0.3

        def cell(row, column):
            at = f"i + {2 + row}", f"k + {3 + column}"
            return f"m[{', '.join(at[::-1] if turned else at)}]"

        x, y, z = (cell(self.pick(-2, -1, -1, 0, 1), self.random.randint(-2, 2)) for _ in range(3))
        value = self.pick(f"0.5 * {x} + {y} * {z}", f"math.sqrt({x} + 0.3 * {y} - 0.04 * {z})")
        self.lines.append(f"            {cell(0, self.pick(0, 0, 1))} = {value} / (1 + b[k])")

    def test(self):
        i = self.pick(*self.counters)
        whole = self.pick(f"{i} % 4 == 1", f"{i} > start + 5", "t > 0.5", f"{i} != i", "i == 21")
        return self.pick(f"{self.number(1)} > {self.number(0)}", f"{self.number(0)} < 0.5", whole)

    def block(self, depth, length):
        floats, counters = list(self.floats), list(self.counters)
        for _ in range(length):
            self.statement(depth)
        self.floats, self.counters = floats, counters

    def statement(self, depth):
        def say(*lines):
            self.lines += ["    " * depth + line for line in lines]

        name, kinds = f"x{len(self.lines)}", ["let", "let", "store", "update", "leave", "call"]
        kinds += ["if", "if", "for", "while", "try"] if depth < 5 else []
        match self.pick(*kinds, *["carry"] * (3 if self.carries else 0)):
            case "let":
                say(f"{name} = {self.number()}")
                self.floats.append(name)
            case "store":
                target = self.pick("c[i]", "c[i]", "m[i, 1]", self.element("acm"))
                say(f"{target} {self.pick('=', '+=')} {self.number()}")
            case "update":
                say(f"{self.pick('c[i]', *self.floats[1:][-2:])} += {self.number(1)}")
            case "leave":
                rare = f"{self.number(0)} > 0.995"
                ways = "break", "raise KeyError(i)", "return total, -i, best, seen"
                test, way = self.pick((self.test(), "continue"), (rare, self.pick(*ways)))
                say(f"if {test}:", f"    {way}")
            case "call":
                say(f"{name} = part({self.number(0)}, {self.number(1)})")
                say(f"{name} = t if {name} is None else {name}[0] + {name}[1]")
                self.floats.append(name)
            case "carry":
                x = self.number(1)
                sums = f"total += {x}", f"total -= {x}", "count += 1", f"total = total * 0.5 + {x}"
                say(self.pick(*sums, f"best = max(best, {x})", f"seen.append({x})", "c[i] = total"))
            case "if":
                say(f"if {self.test()}:")
                self.block(depth + 1, self.random.randint(1, 2))
                if self.random.random() < 0.5:
                    say("else:")
                    self.block(depth + 1, 1)
            case "for":
                j = f"j{len(self.lines)}"
                bounds = self.pick("start + 3", "i % 5", "i, min(i + 3, 40)", "12")
                say(f"for {j} in range({bounds}):")
                self.counters.append(j)
                self.block(depth + 1, self.random.randint(1, 2))
                self.counters.pop()
            case "while":
                say(f"{name} = min(2.0, abs({self.number(1)}))", f"while {name} > 0.1:")
                say(f"    {name} *= 0.5")
                self.block(depth + 1, 1)
                self.floats.append(name)
            case "try":
                say("try:", f"    {name} = math.sqrt({self.number(1)})")
                say("except (ValueError, IndexError):", f"    {name} = -1.0")
                self.floats.append(name)


def arguments(seed):
    """The vectors may overlap, have gaps or be too short. Every call with one seed is alike."""
    rng = np.random.default_rng(seed)
    memory, size = rng.random(600), int(rng.choice([41, 64, 100]))
    a, b, c = memory[:size], memory[120:240], memory[240:400]
    m, w = rng.random((2, 120, 120))
    match seed % 8:
        case 1:
            c = memory[int(rng.integers(3)) :][:size]
        case 2:
            b, m = memory[120::2], m.T
        case 3:
            c, w = m[1], m
        case 4:
            b, c = b[:37], np.lib.stride_tricks.as_strided(c, (99,), (0,))
    points = [tuple(pair) for pair in rng.random((120, 2)).tolist()]
    start, stop = int(rng.integers(3)), int(rng.choice([5, 19, 33, 40]))
    return a, b, c, m, w, rng.integers(-5, 40, 120), points, start, stop, float(rng.random())


AFFINE_HEADER = """
import math

def nest(a, b, c, m, w, picks, points, start, stop, t):
    total, count, best, seen = 0.5, 0, t, [0.0]
"""


class AffineNest:
    """Rectangular loops with affine subscripts, most of which can be reordered or jammed."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.pick = lambda *choices: self.random.choice(choices)
        (self.band if seed % 2 else self.rows)()
        self.text = AFFINE_HEADER + "\n".join(
            [*self.lines, "    return total, count, best, seen\n"]
        )

    def say(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def loop(self, depth, name):
        bounds = self.pick("start, stop", "stop", "37", "stop, start, -1", "2, 23")
        self.say(depth, f"for {name} in range({bounds}):")

    def near(self, name):
        return self.pick(*[name] * 9, f"{name} + 1", f"{name} - 1", f"{name} + start")

    def term(self, names):
        def element():
            *others, last = sorted(self.random.sample(names, 2), key="ikj".index)
            row, column = self.near(others[0]), self.near(last)
            cell = self.pick(f"w[{row}, {column}]", f"w[{row}][{column}]")
            return self.pick(cell, cell, cell, f"a[{column}]", f"b[{row} + {last}]")

        return self.pick(f"{element()} * {element()}", f"({element()} - t) * 0.5", element())

    def band(self):
        names = self.pick(["i", "j", "k"], ["i", "j", "k"], ["j", "k"], ["i", "j"])
        self.random.shuffle(names)
        rare = "m[i, j + k]", "m[i + k, j]", "m[j, j]"
        target = self.pick("m[i, j]", "m[i][j + 1]", *rare[: len(names) // 3 * self.pick(0, 0, 3)])
        target = target if "i" in names else "c[j]"
        target = target if len(names) == 3 or "i" not in names else self.pick(target, "c[j]")
        for depth, name in enumerate(names, 1):
            self.loop(depth, name)
            if name == "i" and depth == 1 and self.random.random() < 0.4:
                self.loop(2, "q")
                self.say(3, "m[i, q] *= 0.5")
            if depth == 1:
                self.say(2, f"x = {self.pick('t', 't', *[f'b[{name}]'] * 4, 'm[2, 3]')}")
        value = f"x * {self.term(names)}"
        ways = f"{target} += {value}", f"{target} = min({target}, {value})", f"{target} = {value}"
        guarded = f"if {value} > {target}: {target} = {value}"
        self.say(len(names) + 1, self.pick(*ways, ways[0], guarded, f"{target} -= m[3, j] * t"))

    def rows(self):
        """Sums along rows, and then something that may raise, leave or depend on the row before."""
        self.loop(1, "i")
        self.say(2, "x = y = 0.0")
        for _ in range(self.pick(1, 2)):
            self.loop(2, "k")
            value = self.term(["i", "k"])
            sums = f"x += {value}", f"y += {value} - x", f"c[i] += {value}", f"y = max(y, {value})"
            self.say(3, self.pick(*sums, sums[0], f"m[i, k + 1] = 0.5 * m[i, k] + {value}"))
            self.say(2, *self.pick([], [], ["x /= stop"], ["x += k"]))
        ends = ["c[i] = x + y"], ["total = 0.5 * total + x", "c[i] -= total"], ["m[i, 3] = x * y"]
        risks = ["c[i] = math.sqrt(x + y - 0.9)"], ["if x > 11:", "    raise KeyError(i)"]
        for _ in range(self.pick(1, 2)):
            self.say(
                2,
                *self.pick(
                    *ends, *risks, ["a[i + 1] = x"], ["c[picks[i]] += y"], ["c[i] = c[i - 1] + x"]
                ),
            )


class ScalarNest(AffineNest):
    """Loops that stay scalar: tables that can be skewed, and ragged rows whose checks can go."""

    def band(self):
        turned, (down, across) = self.random.random() < 0.3, self.random.choices([1, 1, -1], k=2)
        for depth, name, step in (1, "i", down), (2, "k", across):
            low, high = self.pick(("start", "stop"), ("2", "39"), ("start + 2", "len(a) + 19"))
            bounds = f"{low}, {high}" if step > 0 else f"{high}, {low}, -1"
            self.say(depth, f"for {name} in range({bounds}):")
            self.say(depth + 1, *[f"x = {self.pick('t', 'b[i]', 'b[i - 1]')}"] * (depth == 1))

        def cell(row, column, array="m"):
            at = f"i + {2 + row}", f"k + {2 + column}"
            return f"{array}[{', '.join(at[::-1] if turned else at)}]"

        y, z = (cell(self.random.randint(-2, 2), self.random.randint(-3, 3)) for _ in range(2))
        other = self.pick("x", "x", "c[k]", cell(0, 1, "w"), "m[3, k]", f"{y} * x")
        value = self.pick(f"0.3 * ({y} - {z} + {other})", f"min({y}, {z}) * {other}")
        self.say(3, f"{cell(0, 0)} = 0.5 * {cell(0, -across)} + {value}")
        spread = f"{cell(down, self.pick(-1, 0, 2))} += 0.1 * x", f"if {y} > 0.6: {z} = x"
        self.say(3, *self.pick([], [], [], *([line] for line in spread)))

    def rows(self):
        self.loop(1, "i")
        bounds = "picks[i], picks[i + 1]", "i", "i - 3, stop", "picks[i], -2, -1", "i, 3 * i + 2"
        self.say(2, "x = 0.0", f"for k in range({self.pick(*bounds)}):")
        index = self.pick("k", "k", "2 * k + 1", "stop - k", "k + i")
        value = f"a[{index}] * {self.pick('b[picks[k]]', 'a[picks[k] + 3]', 'm[i, k]', 'c[k]')}"
        sums = f"x += {value}", f"c[i] -= {value}", f"c[picks[k]] += {value}"
        self.say(3, self.pick(*sums, f"c[k] = c[k - 1] * 0.5 + {value}"))
        self.say(2, "total += x")


class TriangularNest(AffineNest):
    """Sums whose bounds move with the loop around them, and which read what earlier trips wrote."""

    def rows(self):
        self.say(1, f"for i in range({self.pick('start, stop', '40', 'len(a)', '38, 0, -1')}):")
        cell = self.pick("c[i]", "c[i]", "m[3, i]", "m[i, i]", "c[i + 1]")
        total = self.pick(cell, cell, "x")
        first = self.pick("b[i]", "0.0", cell, "a[i - 1]", "c[i - 1]", "c[i + 2]")
        self.say(2, "x = y = t", *[f"{total} = {first}"] * self.pick(0, 1, 1))
        bounds = self.pick("i", "i", "i", "i + 1", "i - 1", "start, i", "i, 41", "i + start")
        self.say(2, f"for k in range({bounds}):")
        earlier = self.pick(
            "c[k]", "c[k]", "m[3, k]", "m[k, k]", "c[k + 1]", "c[k - 1]", "c[i - k]"
        )
        factor = self.pick("w[i, k]", "w[k][i]", "m[i, k]", "a[i - k]", "a[k]")
        self.say(3, f"{total} {self.pick('-=', '+=')} {factor} * {earlier}")
        self.say(3, *self.pick([], [], [], [f"y = max(y, {total})"], ["y = 0.5 * y + k"]))
        ends = [f"{cell} = {total} / (40 + y)"], [f"{cell} = {total} * 0.01", "total += y"]
        risks = ["if x > 1.3:", "    raise KeyError(i)"], ["if x > 1.3:", "    break"], ["a[i] = y"]
        spoils = ["c[i + 2] *= 0.5"], ["c[i - 9] = y"], ["w[i + 1, 2] = x"]
        self.say(2, *self.pick(*ends), *self.pick([], [], [], *risks, *spoils))

    band = rows
