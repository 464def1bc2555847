"""Policy iteration, at any discount up to and including 1.

For any `v`, with `T` the Bellman operator, no policy's value exceeds `v + max(Tv - v) / (1 - γ)`
where episodes never stop, and the greedy policy's is at least `v + min(Tv - v) / (1 - γ)`. So there
each evaluation need only be as accurate as the next improvement. Where episodes can stop, the last
evaluation is exact, and `Tv <= v` up to rounding proves that no policy does better.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Matrix
from intentio._support.compiled import kernel, loop, step
from intentio.errors import ConvergenceError
from intentio.model import Problem
from intentio.planning import graph
from intentio.planning.linear.chain import EPSILON, NEARLY_ONE, Chain, SolverHint
from intentio.planning.solvers.responses import BestResponse, Occupancy, best_loop, rounding

_FORCING = 0.1  # An evaluation's residual, as a share of the improvement before it.
_PLAIN_ITERATIONS = 6  # Most problems end within these, and never need the reverse graph.
_WIDEST_WINDOW = 128
_LONG_EPISODE = 1e6


class PolicyIteration:
    temperature = 0.0

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._hint = SolverHint()
        self._latest: tuple[Ints, Chain] | None = None
        self._values = np.zeros(len(problem.start))
        self._choice = self._first_choice()

    def respond(self, reward: Floats, absolute: float, relative: float = 0.0) -> BestResponse:
        found = self._settle(reward, absolute, relative)
        if isinstance(found, Occupancy):
            return BestResponse.unbounded(found)
        problem, (bound, noise) = self._problem, found
        visits = self._visits()
        visited = problem.live[visits[problem.live] > 0]
        occupancy = Occupancy(self._choice[visited], visits[visited], 0.0)
        bound += float((visits * noise)[visited].sum())
        return BestResponse(occupancy, bound, problem.as_probabilities(self._choice), self._values)

    def _settle(
        self, reward: Floats, absolute: float, relative: float
    ) -> tuple[float, Floats | float] | Occupancy:
        """A bound, with the rounding to add to it on each visit. Or a loop that pays for ever."""
        problem = self._problem
        noise = np.zeros(len(problem.start))
        # The residual to which the next evaluation is solved. Zero means exactly.
        residual = 0.0 if problem.discount == 1 else np.inf
        near_rounding = 0
        for iteration in range(1000 + 10 * len(problem.live)):
            if residual < np.inf:
                chain, paid = self._chain(), self._chosen(reward)
                self._values = chain.values(paid, self._values, residual)
                # If rounding makes tied actions take turns, widen what counts as a tie.
                noise = rounding(chain.moves, paid, self._values) * 2 ** max(near_rounding - 10, 0)
            previous = self._choice.copy()
            low, high = _improve(
                *problem.rows, problem.discount, reward, self._values, noise, self._choice
            )
            expected = self._from_start()
            enough = 0.0
            if not problem.can_stop:
                _, most, enough = self._span_bounds(expected, low, high, absolute, relative)
                if high - low <= enough:
                    return most, 0.0

            if iteration >= _PLAIN_ITERATIONS:
                window = min(1 + (iteration - _PLAIN_ITERATIONS) ** 2 // 4, _WIDEST_WINDOW)
                _spread(
                    problem.rows, problem.arrivals, problem.discount, reward,
                    self._values.copy(), noise, previous, self._choice, window,
                )  # fmt: skip
            if problem.discount == 1 and (loop := self._undo_loops(reward, previous)):
                return loop
            settled = np.array_equal(previous, self._choice)
            if settled and residual == 0:
                self._break_ties(reward, noise)
                return expected, noise
            near_rounding += residual == 0 and high <= 1e3 * noise.max()
            wanted = 0.0 if settled else _FORCING * (high - low)
            residual = min(max(wanted, enough / 4), 0.7 * residual)
            if residual <= 16 * EPSILON * np.abs(self._values).max():
                residual = 0.0
        raise ConvergenceError("Policy iteration did not settle. Try a lower discount.")

    def _from_start(self) -> float:
        return float(np.einsum("i,i", self._problem.start, self._values))

    def _span_bounds(
        self, expected: float, low: float, high: float, absolute: float, relative: float
    ) -> tuple[float, float, float]:
        """Bounds on the best value from those on `Tv - v`, and the span that is small enough."""
        discount = self._problem.discount
        horizon = np.inf if discount == 1 else 1 / (1 - discount)
        least, most = expected + low * horizon, expected + high * horizon
        return least, most, max(absolute, relative * max(least, -most)) / horizon

    def _first_choice(self) -> Ints:
        problem = self._problem
        if problem.discount < 1:
            return problem.layout.offsets[:-1].astype(np.int64)
        everything = np.ones(len(problem.layout), bool)
        self._choice = nearer = graph.towards_stopping(problem, everything)
        chain = Chain(self._chain().moves, NEARLY_ONE, self._hint)
        if chain.values((~problem.stops).astype(float), residual=0.1).max() < _LONG_EPISODE:
            return nearer
        # Heading straight for the end can mean a run of luck too long to evaluate.
        quickest = PolicyIteration(replace(problem, discount=NEARLY_ONE))
        quickest._choice = nearer.copy()
        quickest.respond(-everything.astype(float), 0.0)
        self._choice = quickest._choice
        while (trapped := graph.closed_classes(self._chain().moves) >= 0).any():
            self._choice[trapped] = nearer[trapped]
        return self._choice

    def _chain(self) -> Chain:
        if self._latest is None or not np.array_equal(self._latest[0], self._choice):
            self._latest = None  # Its factors can be as large as the world.
            moves = _moves(self._problem, self._choice)
            self._latest = self._choice.copy(), Chain(moves, self._problem.discount, self._hint)
        return self._latest[1]

    def _chosen(self, per_pair: Floats) -> Floats:
        return np.where(self._problem.stops, 0.0, per_pair.take(self._choice, mode="clip"))

    def _undo_loops(self, reward: Floats, previous: Ints) -> Occupancy | None:
        """Take back the changes that keep the policy from stopping, unless such a loop pays."""
        problem = self._problem.usual
        while True:
            classes = graph.closed_classes(_moves(problem, self._choice))
            if (self._choice == previous)[classes >= 0].all():
                return None
            probabilities = problem.as_probabilities(self._choice)
            pairs, shares, gain = best_loop(problem, probabilities, classes, reward)
            if gain > 1e-11:
                self._choice = previous
                return Occupancy(pairs, shares, 0.0, is_loop=True)
            self._choice[classes >= 0] = previous[classes >= 0]

    def _break_ties(self, reward: Floats, noise: Floats) -> None:
        problem = self._problem
        if problem.can_stop and problem.discount < 1:
            action_value = reward + problem.discount * (problem.matrix @ self._values)
            tied = action_value >= (self._chosen(action_value) - noise)[problem.layout.state]
            if tied.sum() > len(problem.live):
                for allowed in (tied, graph.surely_ending(problem, tied)):
                    nearer = graph.towards_stopping(problem, allowed)
                    self._choice[nearer >= 0] = nearer[nearer >= 0]

    def _visits(self) -> Floats:
        return self._chain().visits(self._problem.start)


@step
def _expected(indptr: Ints, indices: Ints, data: Floats, values: Floats, pair: int) -> float:
    total = 0.0
    for entry in range(indptr[pair], indptr[pair + 1]):
        total += data[entry] * values[indices[entry]]
    return total


@loop
def _improve(
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    reward: Floats,
    values: Floats,
    noise: Floats,
    choice: Ints,
) -> tuple[float, float]:
    """Switch each state to its best pair if that gains more than noise. Bounds `Tv - v`."""
    low, high = np.inf, -np.inf
    for state in range(len(values)):
        if offsets[state] == offsets[state + 1]:
            continue
        best, best_pair, current = -np.inf, choice[state], -np.inf
        for pair in range(np.int64(offsets[state]), np.int64(offsets[state + 1])):
            action_value = reward[pair] + discount * _expected(indptr, indices, data, values, pair)
            if pair == choice[state]:
                current = action_value
            if action_value > best:
                best, best_pair = action_value, pair
        if best > current + noise[state]:
            choice[state], current = best_pair, best
        low, high = min(low, current - values[state]), max(high, best - values[state])
    return low, high


@kernel
def _spread(
    rows: tuple[Ints, Ints, Ints, Floats],
    arrivals: tuple[Ints, Ints, Ints],
    discount: float,
    reward: Floats,
    values: Floats,
    noise: Floats,
    previous: Ints,
    choice: Ints,
    window: int,
) -> None:
    """Pass each switch on to the states before it, for the price of a few sweeps.

    Without this, news travels down a corridor at one state an iteration. If moves can slip
    backwards it also fades, unless the last `window` switched states are brought up to date.
    """
    _, indptr, indices, data = rows
    offsets, arriving, owner = arrivals
    switched = [state for state in range(len(choice)) if choice[state] != previous[state]]
    head, allowance = 0, 4 * len(data)
    while head < len(switched) and allowance > 0:
        head += 1
        for recent in range(max(head - window, 0), head):
            state = switched[recent]
            taken = choice[state]
            ahead = _expected(indptr, indices, data, values, taken)
            values[state] = reward[taken] + discount * ahead
        for entry in range(offsets[state], offsets[state + 1]):
            pair, source = int(arriving[entry]), int(owner[arriving[entry]])
            taken = choice[source]
            allowance -= indptr[pair + 1] - indptr[pair]
            if pair != taken:
                action_value = reward[pair] + discount * _expected(
                    indptr, indices, data, values, pair
                )
                held = reward[taken] + discount * _expected(indptr, indices, data, values, taken)
                if action_value > held + noise[source]:
                    choice[source] = pair
                    switched.append(source)


def _moves(problem: Problem, choice: Ints) -> Matrix:
    """As `problem.moves` for one chosen pair per state, which needs only a choice of rows."""
    rows = problem.matrix[choice[problem.live]]
    indptr = rows.indptr
    if len(problem.live) < len(choice):
        indptr = indptr[np.append(0, np.cumsum(~problem.stops))]
    return sparse.csr_array((rows.data, rows.indices, indptr), shape=(len(choice), len(choice)))
