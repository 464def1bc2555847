"""The order of the rows within an episode or a trip."""

import re
from collections.abc import Iterable

from intentio.errors import InputError, warn
from intentio.formats.tables.columns import Table
from intentio.formats.tables.numbers import whole_number
from intentio.model import heading_key

_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}(?![0-9.])")
_WORDED_DATE = re.compile(r"[0-9]{1,2}([ -])[A-Za-z]{3,9}\1[0-9]{2}")
_MONTH_FIRST = re.compile(r"[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4}")
_ELAPSED = re.compile(r"-?[0-9]+(:[0-9]{2}| days?\b)")
_PERIOD = re.compile(r"[0-9]{4}(-(0[1-9]|1[0-2])|-?Q[1-4]|-[0-9-]{5}/[0-9-]{10})$")
_NANOSECONDS = r":[0-9]{2}\.[0-9]{6}([0-9]{1,3})"
_CLOCK = re.compile(
    r"(t|time|timestamp|timestep|step|tick|frame|seq|sequence|datetime)"
    r"(#|no\.?|nr\.?|num|number|id|idx|index|\(.*\))?"
)
_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def step_order(table: Table, name: str) -> str:
    """SQL for a number that sorts as the column's numbers or times do."""
    column = table.column(name)
    if table.first(f"{(whole := whole_number(column))} IS NULL") is None:
        return whole
    if not _holds_times(table, column):
        try:
            return _from_the_first(table, column) or table.number(name)
        except InputError as error:
            advice = "Steps are numbers, or times such as 2024-01-31 14:05."
            raise InputError(f"{error} {advice}") from None
    failures = {time: table.first(f"{time} IS NULL") for time in _readings(table, column)}
    complete = [time for time, row in failures.items() if row is None]
    if len(complete) == 1:
        if not _has_nanoseconds(table, column):
            return complete[0]
        rest = f"rpad(regexp_extract({column}, '{_NANOSECONDS}', 1), 3, '0')::BIGINT"
        is_elapsed = _ELAPSED.match(_first_cell(table, column))
        return (
            f"({complete[0]} + {rest} / 1e9)" if is_elapsed else f"({complete[0]} * 1000 + {rest})"
        )
    row = max(row or 0 for row in failures.values())
    fault = "may have the day or the month first" if complete else f"fails in {table.place(row)}"
    raise InputError(
        f"The column {name!r} is read as times, and {fault}. Write times such as 2024-01-31 14:05."
    )


def ticks_per_second(table: Table, name: str) -> int | None:
    """The unit of `step_order`, if the column holds times."""
    if not _holds_times(table, column := table.column(name)):
        return None
    if _ELAPSED.match(_first_cell(table, column)):
        return 1
    return 10**9 if _has_nanoseconds(table, column) else 10**6


def _has_nanoseconds(table: Table, column: str) -> bool:
    """DuckDB's times stop at microseconds."""
    fine = f"contains({column}, '.') AND regexp_matches({column}, '{_NANOSECONDS}')"
    return table.first(fine) is not None


def _from_the_first(table: Table, column: str) -> str | None:
    """Readings of a clock with more digits than a float holds, less the whole part of the first."""
    origin = re.match(r"[0-9]{9,25}(?=\.|$)", _first_cell(table, column))
    if not origin or table.first(f"length({column}) > 18") is None:
        return None
    since = f"(try_cast({column} AS DECIMAL(38, 12)) - {origin[0]})::DOUBLE"
    return since if table.first(f"{since} IS NULL") is None else None


def _holds_times(table: Table, column: str) -> bool:
    """One cell decides, so that a log without times is never scanned for them."""
    cell = _first_cell(table, column)
    return any(form.match(cell) for form in (_DATE, _WORDED_DATE, _MONTH_FIRST, _ELAPSED, _PERIOD))


def _first_cell(table: Table, column: str) -> str:
    return table.first_cells.get(column, "")


def _readings(table: Table, column: str) -> list[str]:
    """SQL for each way to read times that are written as the column's first is."""
    cell = _first_cell(table, column)
    if _ELAPSED.match(cell):
        # Only a time of day has AM or PM, and only a duration passes 24 hours.
        of_day = f"epoch({_parsed(column, [''])}::TIME)"
        # Python writes "1 day, 2:00:00", and pandas "-1 days +22:00:00".
        span = f"try_cast(replace(replace({column}, ', ', ' '), '+', '') AS INTERVAL)"
        return [f"coalesce({of_day}, epoch({span}))"]
    if "Q" in cell and _PERIOD.match(cell):
        year = f"try_strptime(regexp_extract({column}, '^([0-9]{{4}})-?Q[1-4]$', 1), '%Y')"
        return [f"epoch_us({year} + to_quarters(try_cast({column}[-1] AS INTEGER) - 1))"]
    if _PERIOD.match(cell):
        return [f"epoch_us(try_strptime(split_part({column}, '/', 1), ['%Y-%m', '%Y-%m-%d']))"]
    if _WORDED_DATE.match(cell):
        days = ["%d-%b-%y", "%d-%b-%Y"] if "-" in cell else ["%d %b %y", "%d %b %Y", "%d %B %Y"]
        return [f"epoch_us({_parsed(column, days)})"]
    if _MONTH_FIRST.match(cell):
        return [f"epoch_us({_parsed(column, ['%b %d %Y', '%B %d %Y'])})"]
    if re.match("[0-9]{4}.* [AP]M", cell):
        return [f"epoch_us({_parsed(column, ['%Y-%m-%d', '%Y/%m/%d'])})"]
    if re.match("[0-9]{4}", cell):
        return [f"epoch_us(try_cast({column} AS TIMESTAMPTZ))"]
    dates = f"regexp_replace({column}, '^([0-9]+)[-.]([0-9]+)[-.]', '\\1/\\2/')"
    orders = ["%d/%m"] if re.match(r"[0-9]+\.", cell) else ["%d/%m", "%m/%d"]
    return [f"epoch_us({_parsed(dates, [f'{order}/%y', f'{order}/%Y'])})" for order in orders]


def _parsed(text: str, days: list[str]) -> str:
    formats = [(day + time).strip() for day in days for time in _OF_DAY if day + time]
    return f"try_strptime(replace({text}, ', ', ' '), {formats})"


def possible_clocks(table: Table, label: str, taken: Iterable[str]) -> dict[str, list[str]]:
    """Other columns that may say when each row happened, with SQL for each way to read them."""
    clocks = {}
    for name in table.others(taken):
        column = table.column(name)
        if _holds_times(table, column):
            counts = {
                time: table.one(f"SELECT count({time}) FROM cells")[0]
                for time in _readings(table, column)
            }
            clocks[name] = [time for time, count in counts.items() if count == max(counts.values())]
        elif _CLOCK.fullmatch(heading_key(name)):
            # A number that repeats within an episode is more likely the time that a step took.
            repeats = f"SELECT 1 FROM cells GROUP BY {label}, {column} HAVING count({column}) > 1"
            if not table.one(f"SELECT EXISTS ({repeats})")[0]:
                clocks[name] = [f"try_cast(replace({column}, ',', '.') AS DOUBLE)"]
    return clocks


def check_row_order(table: Table, label: str, kind: str, taken: Iterable[str]) -> None:
    """With no step column, the order of the rows stands for time. Look for signs that it is not."""
    if len(table.parts) > 1:
        _refuse_reused(table, label, kind)
    for name, readings in possible_clocks(table, label, taken).items():
        rows = [_first_step_back(table, label, time) for time in readings]
        if None not in rows:
            row = max(filter(None, rows))
            other = " If it is a signal, name it as one." * (kind == "episode")
            warn(
                f"The times in {name!r} run backwards within {kind} {table.cell(row, label)!r}, "
                f"in {table.place(row)}, but the order of the rows is taken as time order. "
                f"To order the steps by {name!r}, name it as the step column.{other}"
            )


def _first_step_back(table: Table, label: str, time: str) -> int | None:
    row: int | None = table.one(
        f"""
        SELECT min(row) FROM (
            SELECT rowid AS row, {time} AS time,
                   lag(time) OVER (PARTITION BY {label} ORDER BY rowid) AS before
            FROM cells
        ) WHERE time < before
        """
    )[0]
    return row


def _refuse_reused(table: Table, label: str, kind: str) -> None:
    """An episode may run on from one file into the next. Otherwise each file may be renumbering."""
    row = table.one(
        f"""
        SELECT min(last) FROM (
            SELECT min(rowid) AS first, max(rowid) AS last, min(part) < max(part) AS spans,
                   lead(first) OVER (ORDER BY first) AS next_first, count(*) OVER () AS episodes
            FROM cells GROUP BY {label}
        ) WHERE spans AND (next_first < last OR episodes = 1)
        """
    )[0]
    if row is not None:
        raise InputError(
            f"{kind.title()} {table.cell(row, label)!r} is in {table.place(row)} and also in an "
            f"earlier file. {renumbering(kind)} If it is one {kind}, add a step column."
        )


def renumbering(kind: str) -> str:
    return f"If each file numbers its own {kind}s, make 'filename' one of the {kind} columns."
