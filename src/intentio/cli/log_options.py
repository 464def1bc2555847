"""The options that say how to read a log, which several commands share."""

import csv
import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from intentio.cli.options import Encoding, Several, StepColumn, option
from intentio.cli.scheduler import executor_at
from intentio.errors import InputError, warn

if TYPE_CHECKING:
    from intentio.model import Demonstrations

Name = str | None


@dataclass(frozen=True)
class LogOptions:
    episode_column: Annotated[
        Several, option("NAME", "The log's episode, or case. Repeatable.")
    ] = None
    state_column: Annotated[Several, option("NAME", "The log's state. Repeatable.")] = None
    action_column: Annotated[
        Several, option("NAME", "The log's action, or activity. Repeatable.")
    ] = None
    next_state_column: Annotated[Several, option("NAME", "Its next state. Repeatable.")] = None
    step_column: StepColumn = None
    signal_column: Annotated[
        Several, option("NAME", "A signal in the log. Repeatable. Default: all other numbers.")
    ] = None
    encoding: Encoding = "utf-8"
    bin: Annotated[
        Several,
        option(
            "NAME=CUTS",
            "Cut a column, as in lactate=2,4. It joins the state, or cuts the action. Repeatable.",
        ),
    ] = None
    quantiles: Annotated[Several, option("NAME=N", "As --bin, with N bins of equal size.")] = None
    learn_states: Annotated[
        Several,
        option("NAMES", "Learn states from these columns, as in lactate,pressure. Repeatable."),
    ] = None
    state_count: Annotated[
        int | None, option("N", "How many to learn. Default: from the data.")
    ] = None
    encoder: Annotated[
        Path | None, option("FILE", "Use the states of an earlier encoder.json.")
    ] = None
    memory: Annotated[
        Several,
        option(
            "N|KIND=N",
            "N earlier states join the state. Or actions=N, time=N or dwell=N. Repeatable.",
        ),
    ] = None
    count: Annotated[
        Several, option("ACTION=N", "The state counts an action's uses, up to N. Repeatable.")
    ] = None
    outcome: Annotated[
        Name, option("NAME", "A column with each episode's ending. Empty: cut off.")
    ] = None
    censored: Annotated[Several, option("VALUE", "An outcome that means cut off. Repeatable.")] = (
        None
    )
    attribute: Annotated[
        Several,
        option("NAME", "A column that describes an episode, and is never summed. Repeatable."),
    ] = None
    where: Annotated[
        Several, option("NAME=VALUE", "Keep only episodes with this attribute. Repeatable.")
    ] = None
    ties: Annotated[Name, option("file", "Rows with the same step keep the file's order.")] = None
    gaps: Annotated[Name, option("WAY", "For skipped steps: carry, cut or ignore.")] = None
    interval: Annotated[Name, option("LENGTH", "Make steps this long, such as 4 or 4h.")] = None
    idle: Annotated[Name, option("ACTION", "The action of a row or step that has none.")] = None
    ending: Annotated[
        Several,
        option(
            "ACTIVITY[=STATE]", "Read an event log, in which this activity ends a case. Repeatable."
        ),
    ] = None
    decision: Annotated[
        Several, option("ACTIVITY", "An activity that someone chose. Repeatable. Default: all.")
    ] = None
    lifecycle: Annotated[
        str, option("KIND", "The events that count, or all. Default: complete.")
    ] = "complete"
    scheduler: Annotated[
        Name, option("ADDRESS", "Read and pass over a long log on this Dask cluster.")
    ] = None
    connections: ExitStack = field(default_factory=ExitStack, init=False)

    def read(
        self, source: str, attributes: Sequence[str | None] = (), signals: Sequence[str] = ()
    ) -> "Demonstrations":
        """With more attributes than the options name, and with just these signals if any."""
        import intentio as it

        wanted: dict[str, list[str]] = {}
        for name, value in (
            _pair(text, "--where", "site=A", last=False) for text in self.where or ()
        ):
            wanted.setdefault(name, []).append(value)
        bins = self._bins()
        action = [bins.pop(name, name) for name in self.action_column or ()]
        shared: dict[str, Any] = {
            "memory": self._memory(),
            "attributes": list(
                dict.fromkeys([*(self.attribute or ()), *wanted, *filter(None, attributes)])
            ),
            "encoding": self.encoding,
        }
        state: Any = [*(self.state_column or ()), *bins.values(), *self._learned()]
        if self.ending or self.decision:
            log = self._events(source, state, shared)
        else:
            if self.encoder and state:
                raise InputError("--encoder already says what the states are. Leave the other out.")
            log = it.read_demonstrations(
                source,
                episode=self.episode_column or "episode",
                state=it.load(self.encoder, it.Encoder) if self.encoder else state or "state",
                action=action or "action",
                step=self.step_column,
                next_state=self.next_state_column or None,
                signals=signals or self.signal_column or None,
                executor=self.connections.enter_context(executor_at(self.scheduler))
                if self.scheduler
                else None,
                outcome=self.outcome,
                censored=self.censored or (),
                **{name: getattr(self, name) for name in ("ties", "gaps", "interval", "idle")},
                **shared,
            )
            if self.scheduler and log.encoder and not self.encoder:
                warn("--scheduler is not used: a cluster makes states only with --encoder.")
        return log.where(**wanted) if wanted else log

    def _events(self, source: str, state: list[Any], shared: dict[str, Any]) -> "Demonstrations":
        import intentio as it

        unfit = [
            "next_state_column",
            "signal_column",
            "encoder",
            "outcome",
            "censored",
            "gaps",
            "interval",
            "idle",
            "scheduler",
        ]
        if given := [name for name in unfit if getattr(self, name)]:
            raise InputError(f"--{given[0].replace('_', '-')} does not apply to an event log.")
        if max(len(self.episode_column or ()), len(self.action_column or ())) > 1:
            raise InputError("An event log has one column for the case, and one for the activity.")
        endings = (text.rpartition("=") for text in self.ending or ())
        return it.read_events(
            source,
            endings={activity or end: end for activity, _, end in endings},
            decisions=self.decision or None,
            case=next(iter(self.episode_column or ()), None),
            activity=next(iter(self.action_column or ()), None),
            time=self.step_column,
            lifecycle=None if self.lifecycle == "all" else self.lifecycle,
            state=["activity", *(part for part in state if part != "activity")],
            **shared,
        )

    def _bins(self) -> dict[str, Any]:
        from intentio.states import Bins

        cuts = _numbers(self.bin, "--bin", "lactate=2,4", lambda x: list(map(float, x.split(","))))
        cuts |= _numbers(self.quantiles, "--quantiles", "pressure=3", int)
        return {name: Bins({name: given}) for name, given in cuts.items()}

    def _learned(self) -> list[Any]:
        from intentio.states import LearnedStates

        names = [name.strip() for line in csv.reader(self.learn_states or ()) for name in line]
        if self.state_count is not None and not names:
            raise InputError("--state-count needs --learn-states.")
        return [LearnedStates(names, count=self.state_count)] if names else []

    def _memory(self) -> Any:
        from intentio.states import Memory

        texts = [text if "=" in text else f"states={text}" for text in self.memory or ()]
        kinds = _numbers(texts, "--memory", "actions=1", int)
        if unknown := set(kinds) - {"states", "actions", "time", "dwell"}:
            raise InputError(
                f"--memory keeps states, actions, time or dwell, not {min(unknown)!r}."
            )
        counts: Any = _numbers(self.count, "--count", "call=5", int)
        return Memory(**kinds, counts=counts)


def _pair(text: str, flag: str, example: str, last: bool = True) -> tuple[str, str]:
    name, sign, value = text.rpartition("=") if last else text.partition("=")
    if not (sign and name.strip()):
        raise InputError(f"Cannot read {flag} {text!r}. Write it as in {example}.")
    return name.strip(), value.strip()


def _numbers(texts: Several, flag: str, example: str, read: Callable[[str], Any]) -> dict[str, Any]:
    found = {}
    for text in texts or ():
        name, value = _pair(text, flag, example)
        try:
            found[name] = read(value)
        except ValueError:
            raise InputError(f"Cannot read {flag} {text!r}. Write it as in {example}.") from None
    return found


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command's keyword `reading` becomes an option for each field of `LogOptions`."""
    own, shared = (inspect.signature(x).parameters for x in (command, LogOptions))

    @wraps(command)
    def run(**given: Any) -> None:
        reading = LogOptions(**{name: given.pop(name) for name in shared if name in given})
        with reading.connections:
            command(**given, reading=reading)

    parameters = [x for name, x in (*own.items(), *shared.items()) if name != "reading"]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in parameters}
    return run
