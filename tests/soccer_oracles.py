"""The soccer model as docs/features.md defines it, with whole actions and a full history."""

import math
from functools import cache
from itertools import product

import numpy as np

THIRDS, ALONG = (0, 35, 70, 105), (0, 17, 35, 52, 70, 88, 105)
MOVING = ("pass", "dribble", "cross", "clear")


def curve(name, value, knots):
    value = min(max(value, knots[0]), knots[-1])
    for low, high in zip(knots, knots[1:], strict=False):  # noqa: RUF007
        if value <= high:
            share = (value - low) / (high - low)
            return {f"{name} {low}": 1 - share, f"{name} {high}": share}
    raise AssertionError


def place(spot):
    return {
        **curve("x", spot[0], ALONG),
        **curve("width", abs(spot[1] - 34), (0, 12, 24, 34)),
        "near goal": math.exp(-math.dist(spot, (105, 34)) / 10),
        "near own goal": math.exp(-math.dist(spot, (0, 34)) / 10),
    }


def bearing(a, b):
    return None if a == b else round(math.degrees(math.atan2(b[1] - a[1], b[0] - a[0])) / 45) * 45


def outward(here, across):
    return abs(across) if math.isclose(here[1], 34) else across * (1 if here[1] > 34 else -1)


def compass(name, here, along, across):
    degrees = math.degrees(math.atan2(outward(here, across), along)) % 360
    heights = curve("", degrees, range(0, 361, 45))
    return {f"{name} {int(knot) % 360}": height for knot, height in heights.items()}


def sector(name, here, degrees):
    if degrees is None:
        return {f"{name} in place": 1}
    return compass(name, here, math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))


def crossed(*families):
    return {
        " ".join(names): math.prod(
            family[name] for family, name in zip(families, names, strict=True)
        )
        for names in product(*families)
    }


def range_name(length):
    return "short" if length < 15.5 else "medium" if length < 30.5 else "long"


class Naive:
    """A state is (the last kind, the cell before, the cell), or (None, None, cell) at first."""

    def __init__(self, weights, columns, rows):
        self.weights, self.used = weights, set()
        xs = [(c + 0.5) * 105 / columns for c in range(columns)]
        ys = [(r + 0.5) * 68 / rows for r in range(rows)]
        self.cells = list(product(xs, ys))
        self.goal_lines, self.touchlines = (xs[0], xs[-1]), (ys[0], ys[-1])
        self.choice, self.flight = cache(self.choice), cache(self.flight)
        states = [(None, None, c) for c in self.cells] + [*product(MOVING, self.cells, self.cells)]
        number = {state: n for n, state in enumerate(states)}
        onward, out = np.zeros((len(states), len(states))), np.zeros(len(states))
        for state, n in number.items():
            out[n] = sum(math.exp(-self.cost(state, last)) for last in ("shot", "end"))
            for kind, to in product(MOVING, self.cells):
                onward[n, number[kind, state[2], to]] = math.exp(-self.cost(state, kind, to))
        self.total = dict(zip(states, np.linalg.solve(np.eye(len(out)) - onward, out), strict=True))

    def price(self, prefix, values):
        self.used.update(prefix + name for name in values)
        return sum(self.weights[prefix + name] * value for name, value in values.items())

    def choice(self, state, kind):
        last, before, here = state
        if last is None and kind == "end":
            return math.inf
        cost, on = self.price("", {kind: 1}), {}
        if last is None:
            on = curve("first at x", here[0], THIRDS)
        else:
            length, came = math.dist(before, here), bearing(before, here)
            reach = range_name(length)
            on[f"after {last}"] = on[f"after {reach} ball"] = 1
            on["after forward ball"] = forward = 0 if came is None else math.cos(math.radians(came))
            for prefix in ["pass:", "end: after pass,"][: (last == "pass") * (1 + (kind == "end"))]:
                thirds = curve("x", here[0], THIRDS)
                cost += self.price(f"{prefix} {reach} to ", thirds)
                cost += self.price(f"{prefix} {reach} forward to ", thirds) * forward
        if kind == "end":
            on[f"after {last} in place"] = before == here
            on[f"after {last} to goal line"] = here[0] in self.goal_lines
            on[f"after {last} to touchline"] = here[1] in self.touchlines
            cost += self.price("end: at ", place(here))
        elif kind == "shot":
            on |= curve("distance", math.dist(here, (105, 34)), (0, 8, 16, 24, 32, 48, 105))
            on["angle"] = math.atan(abs(here[1] - 34) / (105 - here[0])) ** 2
        else:
            cost += self.price(f"{kind}: from ", place(here))
        return cost + self.price(f"{kind}: ", on)

    def flight(self, kind, here, to):
        length, going = math.dist(here, to), bearing(here, to)
        cost = self.price(f"{kind}: to ", place(to))
        cost += self.price("to cell ", {f"x {to[0]:.1f} width {abs(to[1] - 34):.1f}": 1})
        cost += self.price(f"{kind}: ", curve("length", length, (0, 5, 10, 15, 20, 30, 45, 70)))
        if going is not None:
            cosine, reach = (to[0] - here[0]) / length, curve("length", length, (5, 15, 30, 60))
            cost += cosine * self.price(f"{kind}: forward at ", reach)
            cost += cosine**2 * self.price(f"{kind}: lengthwise at ", reach)
            ahead, wide = math.cos(math.radians(going)), abs(here[1] - 34) / 34
            outward = math.sin(math.radians(going)) * (here[1] - 34) / 34
            ways = {"forward": ahead, "outward": outward}
            if kind == "pass":
                ways |= {"lengthwise": ahead**2, "lengthwise wide": ahead**2 * wide}
                ways |= {"forward wide": ahead * wide, "forward outward": ahead * outward}
            along = curve("x", here[0], ALONG if kind == "pass" else THIRDS)
            cost += sum(self.price(f"{kind}: {way} from ", along) * ways[way] for way in ways)
        return cost + (self.passing(here, to) if kind == "pass" else 0)

    def passing(self, here, to):
        width, across = abs(here[1] - 34), to[1] - here[1]
        bands = (0, 10, 20, 30, 40, 52, 65, 75, 85, 95, 105)
        values = crossed(curve("x", here[0], bands), curve("to", to[0], bands))
        landing = curve("to", width + outward(here, across), range(-32, 33, 8))
        values |= crossed(curve("width", width, range(0, 33, 8)), landing)
        if here != to:
            values |= crossed(
                curve("x", here[0], THIRDS),
                curve("width", width, (0, 17, 34)),
                compass("bearing", here, to[0] - here[0], across),
                curve("length", math.dist(here, to), (5, 20, 45)),
            )
        return self.price("pass: from ", values)

    def cost(self, state, kind, to=None):
        last, before, here = state
        if to is None:
            return self.choice(state, kind)
        cost = self.choice(state, kind) + self.flight(kind, here, to)
        came, going, turn = last and bearing(before, here), bearing(here, to), "no turn"
        if came is not None and going is not None:
            turn = f"turn {abs((going - came + 180) % 360 - 180)}"
            cost += self.price(f"{kind}: ", {turn: 1})
        if kind == "pass":
            receipt = "a dribble" if last == "dribble" else "anything else"
            if last == "pass":
                receipt = f"a {range_name(math.dist(before, here))} pass"
            width = curve("width", abs(here[1] - 34), (0, 34))
            values = crossed(sector("came", here, came), sector("goes", here, going), width)
            values[f"after {receipt}, {range_name(math.dist(here, to))} {turn}"] = 1
            cost += self.price("pass: ", values)
        return cost

    def chance(self, state, kind, to=None):
        ahead = 1 if to is None else self.total[kind, state[2], to]
        return math.exp(-self.cost(state, kind, to)) * ahead / self.total[state]

    def log_probability(self, start, actions):
        state, cost = (None, None, start), 0.0
        for kind, *to in actions:
            cost += self.cost(state, kind, None if kind == "shot" else tuple(to))
            state = kind, state[2], tuple(to)
        cost += 0 if state[0] == "shot" else self.cost(state, "end")
        return -cost - math.log(self.total[None, None, start])
