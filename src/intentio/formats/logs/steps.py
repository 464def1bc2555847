"""Whether the evenly spaced steps of a log skip any."""

from collections.abc import Callable

import numpy as np

from intentio._support.arrays import Ints
from intentio._support.wording import counted
from intentio.formats.logs.rows import CodedRows
from intentio.states.panel import Panel
from intentio.states.timing import before_gaps, panel_steps, usual_step


def gap_warning(name: str, panel: Panel, place: Callable[[int], str], whole: bool) -> str | None:
    """`place` names a row of the table. Unless the panel is the `whole` log, nothing is counted."""
    if (usual := usual_step(panel)) is None:
        return None
    if not (later := ~before_gaps(panel, panel_steps(panel, usual))).any():
        return None
    before, after = map(place, panel.row[later.argmax() - 1 :][:2].tolist())
    count = f" in {counted(len(np.unique(panel.episode[later])), 'episode')}" if whole else ""
    return (
        f"The column {name!r} skips steps{count}, as between {before} and {after}. Each gap is "
        'counted as one step. Use gaps="carry" to fill them, "cut" to stop an episode there, or '
        '"ignore" (--gaps).'
    )


def skipped_steps(
    name: str, rows: CodedRows, last: Ints, place: Callable[[int], str]
) -> str | None:
    """As `gap_warning`, for a block of a log. `last` holds the last row of each episode."""
    step, offsets = rows["step"], np.append(0, last + 1)
    if len(last) == len(step):
        return None
    moves = np.diff(step)
    moves[last[:-1]] = moves[offsets[np.diff(offsets).argmax()]]
    if moves.max() < 1.5 * moves.min():
        return None
    time = 1.0 * (step - step[offsets[:-1]].repeat(np.diff(offsets)))
    return gap_warning(name, Panel(offsets, rows["row"], time, {}, {}), place, False)
