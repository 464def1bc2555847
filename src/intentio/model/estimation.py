"""A world counted from a log."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Matrix, offsets_of, owners, reached, sum_by
from intentio._support.compiled import kernel
from intentio._support.wording import counted, listing
from intentio.errors import InputError, warn
from intentio.model.blocks import NONE
from intentio.model.checks import as_count
from intentio.model.demonstrations import Demonstrations, check_log
from intentio.model.labels import Labels, OneOrMore, as_labels
from intentio.model.layout import Layout
from intentio.model.mdp import MDP, as_discount, make_mdp
from intentio.model.unpaid import warn_of_unpaid


@dataclass(frozen=True, eq=False)
class Evidence:
    """The counts behind an estimated world, with one entry per non-zero transition."""

    offsets: Ints  # (pairs + 1,)
    counts: Floats
    signals: dict[str, tuple[Floats, Floats]]  # mean and variance
    starts: Floats | None  # (S,), unless the start was chosen by hand
    dropped: Matrix  # (pairs, logged states): the share of a pair's outcomes that was left out
    logged_states: Labels
    min_count: int

    def varies(self, signal: str) -> Mask:
        """For each pair, whether the log shows different amounts of a signal."""
        if signal not in self.signals:
            return np.zeros(len(self.offsets) - 1, bool)
        (mean, variance), first = self.signals[signal], self.offsets[:-1]
        spread = np.maximum.reduceat(mean, first) - np.minimum.reduceat(mean, first)
        spread += np.sqrt(np.maximum.reduceat(variance, first))
        return np.asarray(spread > 1e-6 * np.maximum.reduceat(np.abs(mean), first))

    def carried_over(self, pairs: Ints, replaced: Container[str]) -> "Evidence":
        """What still holds for a world with only some of the pairs, or other arguments."""
        kept = np.isin(owners(self.offsets), pairs)
        signals = {} if "signals" in replaced else self.signals
        return Evidence(
            np.concatenate([[0], np.cumsum(np.diff(self.offsets)[pairs])]),
            self.counts[kept],
            {name: (mean[kept], variance[kept]) for name, (mean, variance) in signals.items()},
            None if "start" in replaced else self.starts,
            self.dropped[pairs],
            self.logged_states,
            self.min_count,
        )


def estimate_mdp(
    log: Demonstrations, *, discount: float, terminal: OneOrMore = (), min_count: int = 1
) -> MDP:
    """Count the dynamics, the start and the signals from a log.

    Moves into a state from which no move is known are dropped, repeatedly, with a warning. At
    discount 1, so are moves into states from which no way to a terminal state is known.

    Args:
        log: `Demonstrations`.
        discount: As in `MDP`.
        terminal: The states that end an episode, besides the log's own `endings`. An episode
            that stops elsewhere was cut off.
        min_count: A pair whose outcome was seen less often than this is unavailable.
    """
    check_log(log)
    min_count = as_count(min_count, "min_count")
    moves, state_count = log._tally, len(log._states)
    ends = np.zeros(state_count, bool)
    ends[_logged_endings(log, terminal)] = ends[_logged_endings(log, log.endings)] = True

    observed = (moves.next_state != NONE) & ~ends[moves.state]
    kept = np.flatnonzero(observed)
    while True:
        kept = kept[_lead_somewhere_known(log, kept, ends, min_count)]
        if as_discount(discount) < 1 or not ends.any():
            break
        # One episode cut off inside a loop would otherwise bar every action that can lead there.
        can_end = reached(moves.next_state[kept], moves.state[kept], ends)[moves.next_state[kept]]
        if can_end.all():
            break
        kept = kept[can_end]
    known = ends.copy()
    known[moves.state[kept]] = True
    starts = moves.first_states[known]
    advice = _last_states(log, ~known)
    if not len(kept) or not starts.any():
        raise InputError(
            "No world can be estimated: every episode runs into a state from which no way "
            f"on is known. {advice or 'Lower min_count.'}"
        )
    dropped = int(moves.count[observed].sum() - moves.count[kept].sum())
    if dropped or starts.sum() < len(log):
        rare = f", or are among pairs seen fewer than {min_count} times" if min_count > 1 else ""
        shown = (moves.last_states > 0) | (np.bincount(moves.state, minlength=state_count) > 0)
        warn(
            f"Dropped {counted(int((shown & ~known).sum()), 'state')} from which no way on is "
            f"known, and {counted(dropped, 'logged move')} that lead only there{rare}. "
            f"{advice}".rstrip()
        )

    position = np.cumsum(known) - 1
    pair, first = _pairs(moves.state[kept], moves.action[kept])
    counts = moves.count[kept]
    share = counts / sum_by(pair, counts, len(first))[pair]
    offsets = offsets_of(pair, len(first))
    means = moves.sums[kept].T / counts
    variances = np.maximum(moves.squares[kept].T / counts - means**2, 0)
    states = Labels(log._states.values[known], "state")
    spreads = dict(zip(log.signal_names, zip(means, variances, strict=True), strict=True))
    left_out = _dropped_shares(log, observed, kept)
    world = make_mdp(
        sparse.csr_array(
            (share.copy(), position[moves.next_state[kept]], offsets),
            shape=(len(first), len(states)),
        ),
        Layout(states, log._actions, position[moves.state[kept[first]]], moves.action[kept[first]]),
        start=starts / starts.sum(),
        discount=discount,
        terminal=log._states.values[ends],
        signals={
            name: sum_by(pair, share * mean, len(first))
            for name, mean in zip(log.signal_names, means, strict=True)
        },
        evidence=Evidence(offsets, counts, spreads, starts, left_out, log._states, min_count),
    )
    late = np.flatnonzero(ends[moves.state] & (moves.action != NONE))
    pairs = position[moves.state[late]], moves.action[late]
    for name, sums in zip(log.signal_names, moves.sums[late].T, strict=True):
        warn_of_unpaid(name, world._layout, world._signals[name], *pairs, sums / moves.count[late])
    return world


def _logged_endings(log: Demonstrations, terminal: OneOrMore) -> Ints:
    labels = as_labels(terminal, "state")
    try:
        return log._states.require(labels, "the terminal states (the log never shows it)")
    except InputError as error:
        raise InputError(
            f"{error} To record where an episode ends, give it a last row with that state and "
            "no action, or give the log a next_state column."
        ) from None


def _dropped_shares(log: Demonstrations, observed: Mask, kept: Ints) -> Matrix:
    """For each pair that was kept, the share of its outcomes in each state that was not."""
    moves, lost = log._tally, observed.copy()
    lost[kept] = False
    pair, first = _pairs(moves.state, moves.action)
    totals = sum_by(pair, moves.count * observed, len(first))
    entries = moves.count[lost] / totals[pair[lost]], (pair[lost], moves.next_state[lost])
    return sparse.csr_array(entries, shape=(len(first), len(log._states)))[np.unique(pair[kept])]


def _pairs(state: Ints, action: Ints) -> tuple[Ints, Ints]:
    """For sorted moves: the pair of each move, and the first move of each pair."""
    new = (np.diff(state, prepend=-1) != 0) | (np.diff(action, prepend=-1) != 0)
    return np.cumsum(new) - 1, np.flatnonzero(new)


def _lead_somewhere_known(log: Demonstrations, moves: Ints, ends: Mask, min_count: int) -> Mask:
    state, target = log._tally.state[moves], log._tally.next_state[moves]
    count = log._tally.count[moves]
    pair, first = _pairs(state, log._tally.action[moves])
    seen = sum_by(pair, count, len(first))
    owner = state[first].astype(np.int64)
    options = np.bincount(owner[seen >= min_count], minlength=len(ends)) + ends
    arrivals = np.argsort(target, kind="stable")
    _drop_dead_ends(
        offsets_of(target, len(ends)),
        pair[arrivals],
        count[arrivals],
        owner,
        seen,
        options,
        min_count,
    )
    return (seen[pair] >= min_count) & (options[target] > 0)


@kernel
def _drop_dead_ends(
    offsets: Ints, pair: Ints, count: Floats, owner: Ints, seen: Floats, options: Ints, least: int
) -> None:
    """Take the moves into each state with no option out of `seen`, and follow the consequences."""
    dead = [state for state in range(len(options)) if options[state] == 0]
    while dead:
        state = dead.pop()
        for arrival in range(offsets[state], offsets[state + 1]):
            source = pair[arrival]
            was_available = seen[source] >= least
            seen[source] -= count[arrival]
            if was_available and seen[source] < least:
                options[owner[source]] -= 1
                if options[owner[source]] == 0:
                    dead.append(owner[source])


def _last_states(log: Demonstrations, among: Mask) -> str:
    stops = np.where(among, log._tally.last_states, 0)
    commonest = np.argsort(-stops, kind="stable")[: np.count_nonzero(stops)]
    if not len(commonest):
        return ""
    named = listing((f"{log._states[s]!r} ({stops[s]:,.0f})" for s in commonest), 5)
    return (
        f"The commonest last states among these are {named}. "
        "If episodes really end there, list them as terminal."
    )


def never_entering(mdp: MDP, states: Mask) -> MDP:
    """An estimated world, as if the log had never entered these states where it had a choice."""
    matrix, evidence, layout = mdp._matrix, mdp._evidence, mdp._layout
    assert evidence is not None
    pair, entering = owners(matrix.indptr), states[matrix.indices]
    kept = ~entering | (sum_by(pair, ~entering, len(layout)) == 0)[pair]
    pair, counts, offsets = pair[kept], evidence.counts[kept], offsets_of(pair[kept], len(layout))
    share, start = counts / sum_by(pair, counts, len(layout))[pair], mdp._start * ~states
    spreads = {name: (x[kept], variance[kept]) for name, (x, variance) in evidence.signals.items()}
    means = {name: sum_by(pair, share * x, len(layout)) for name, (x, _) in spreads.items()}
    starts = None if evidence.starts is None else evidence.starts * ~states
    return make_mdp(
        sparse.csr_array((share.copy(), matrix.indices[kept], offsets), matrix.shape),
        layout,
        start=mdp._start if starts is None or not start.any() else start / start.sum(),
        discount=mdp.discount,
        terminal=mdp.terminal,
        signals=mdp._signals | means,
        evidence=replace(evidence, offsets=offsets, counts=counts, signals=spreads, starts=starts),
    )
