"""Files and data frames, as things that DuckDB can select from.

Users' text reaches DuckDB only as parameters and data. Columns are named by position.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias
from urllib.parse import unquote

import pandas as pd

from intentio._support.files import reading
from intentio.errors import InputError
from intentio.formats.tables.database import IRREGULAR, Database, explained
from intentio.formats.tables.delimited import Delimited, is_zipped
from intentio.formats.tables.frames import register_frame
from intentio.model import heading_key

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"

MAX_COLUMNS = 2_000
_FRAME = "the data frame"
_EVERY_ROW = "WHERE true"
_FOLDER = r".*[/\\]{}=([^/\\]*)[/\\]"
_FOLDER_CELL = (
    "nullif(nullif(url_decode(regexp_extract(_file, ${}, 1)), 'NULL'), "
    "'__HIVE_DEFAULT_PARTITION__')"
)


@dataclass(frozen=True)
class Part:
    """A file, or a registered data frame. `reader` is SQL for its columns `c0`, `c1`, ..."""

    name: str
    reader: str
    headings: Sequence[str]  # empty for a column without one
    types: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    path: Path | None = None
    stamp: tuple[int, int] | None = None
    text: Delimited | None = None
    first_row: int = 0  # in its file

    @property
    def looks_regular(self) -> bool:
        return self.text is None or self.text.looks_regular

    def execute(
        self, database: Database, query: str, values: Mapping[str, Any], *alike: "Part"
    ) -> None:
        """Run a query on the file as it is. `alike` are more files to read with it."""
        if self.path:
            paths = [glob.escape(str(part.path)) for part in (self, *alike)]
            values = {**values, **self.options, "path": paths}
        database.execute(query, values)

    def load(self, database: Database, query: str, values: Mapping[str, Any]) -> None:
        """Run a query that fills a table, on a regular copy of the file if it needs one."""
        with explained(self.name):
            if self.text is None:
                self.execute(database, query, values)
                return
            if self.text.looks_regular:
                with suppress(*IRREGULAR):
                    self.execute(database, query, values)
                    return
            with TemporaryDirectory(prefix="intentio-") as folder:
                self.text.copy_to(copy := Path(folder, "copy.csv"))
                options = {"separator": ",", "titles": 0, "compression": "uncompressed"}
                options["missing"] = [""]
                database.execute(query, {**values, **options, "path": glob.escape(str(copy))})

    def row_groups(self, database: Database) -> list[int]:
        """The rows in each group of a Parquet file, if it can be read a few groups at a time."""
        if _EVERY_ROW not in self.reader or "file_row_number" in map(str.lower, self.headings):
            return []
        query = """
            SELECT any_value(row_group_num_rows) FROM parquet_metadata(?)
            GROUP BY row_group_id ORDER BY row_group_id
        """
        with explained(self.name):
            return [rows for (rows,) in database.rows(query, [glob.escape(str(self.path))])]

    def between(self, first: int, end: int) -> "Part":
        """Only for a file that has `row_groups`."""
        rows = f"WHERE file_row_number >= {first} AND file_row_number < {end}"
        return replace(self, reader=self.reader.replace(_EVERY_ROW, rows), first_row=first)

    def is_like(self, other: "Part") -> bool:
        """Whether one query can read both."""
        ours, theirs = ((p.reader, p.headings, p.types, p.options) for p in (self, other))
        return ours == theirs and self.looks_regular and other.looks_regular

    def place(self, position: int) -> str:
        """Rows are counted from 1, with the header of a text file, as a spreadsheet does."""
        number = self.text.row_number(position) if self.text else self.first_row + position + 1
        return f"row {number:,} of {self.name}"


@contextmanager
def unchanged(parts: Sequence[Part]) -> Iterator[None]:
    """The files must stay as they were first seen. A change explains any other fault."""

    def check() -> None:
        for part in parts:
            if part.path and _stamp(part.path) != part.stamp:
                raise changed(part.name) from None

    check()
    try:
        yield
    except InputError:
        check()
        raise
    check()


def changed(name: str) -> InputError:
    return InputError(
        f"{name} has changed or gone since it was opened. Read it again, or read a copy if it is "
        "still being written."
    )


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def source_name(source: Any) -> str:
    return _FRAME if isinstance(source, pd.DataFrame) else str(source)


def find_parts(
    database: Database,
    source: Any,
    required: Sequence[str],
    encoding: str,
    optional: Sequence[str] = (),
) -> list[Part]:
    wanted = [*required, *optional]
    if isinstance(source, pd.DataFrame):
        return [_frame_part(database, source, wanted)]
    if not isinstance(encoding, str):
        raise InputError(f"The encoding must be a name such as 'utf-8', not {encoding!r}.")
    parts, files = [], find_files(source)
    # A folder such as step=500 that holds all of the files tells no rows apart.
    shared = _folders(Path(os.path.commonpath([path.resolve() for path in files]), "file"))
    by_folder = set(map(heading_key, optional)) - set(shared) | set(map(heading_key, required))
    for path in files:
        with explained(str(path)):
            parts.append(_file_part(database, path, wanted, by_folder, encoding))
    return parts


def find_files(source: Any) -> list[Path]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, a glob or a data frame, not {type(source).__name__}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's refuses a name like ~log.csv)
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        return [path]
    if os.path.isdir(path):  # noqa: PTH112
        inside = sorted((str(x) for x in path.rglob("[!._]*") if x.is_file()), key=_natural)
        if inside and all(name.endswith(".parquet") for name in inside):
            return list(map(Path, inside))
        raise InputError(f"{path} is a folder. To read its files, use a glob: '{path / '*.csv'}'.")
    if os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path} is a pipe or a device. Save the table to a file first.")
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    files = [Path(name) for name in sorted(matches, key=_natural) if Path(name).is_file()]
    if not files:
        raise InputError(f"There is no file {str(source)[:300]}.")
    return files


def _natural(name: str) -> list[Any]:
    """So that part 2 comes before part 10."""
    return [int(x) if n % 2 else x for n, x in enumerate(re.split(r"([0-9]+)", name))]


def _frame_part(database: Database, frame: pd.DataFrame, wanted: Sequence[str]) -> Part:
    """A level of the index stands in for a wanted column that the frame lacks."""
    _check_width(frame.shape[1], _FRAME)
    lacking = set(map(heading_key, wanted)) - {heading_key(str(name)) for name in frame}
    if levels := [name for name in frame.index.names if name and heading_key(str(name)) in lacking]:
        frame = frame.reset_index(levels)
    # GeoPandas' shapes would be slow to turn into text.
    frame = pd.DataFrame(frame.loc[:, [kind.name != "geometry" for kind in frame.dtypes]])
    if frame.columns.empty:
        raise InputError("The data frame has no columns.")
    headings = [str(name).strip() for name in frame]
    register_frame(database, frame)
    types = [str(row[1]) for row in database.rows("DESCRIBE frame")]
    return Part(_FRAME, "frame", headings, types)


def _folders(path: Path) -> dict[str, str]:
    """The names in folders such as episode=7, by key."""
    names = [folder.split("=")[0] for folder in path.parent.parts if "=" in folder]
    return {heading_key(unquote(name)): name for name in names}


def _file_part(
    database: Database, given: Path, wanted: Sequence[str], by_folder: set[str], encoding: str
) -> Part:
    name, path = str(given), given.resolve()
    stamp = _stamp(path)
    suffix = Path(re.sub(r"\.(gz|gzip)$", "", name.lower())).suffix
    with reading(name), path.open("rb") as file:
        if re.match(rb"PAR1[\x00-\x1f]", file.read(5)):
            suffix = ".parquet"
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{name} is a spreadsheet. Save the sheet as CSV.")
    if suffix == ".xes":
        raise InputError(
            f"{name} is an event log. Use read_events, or for the command, name the activities "
            "that end a case with --ending."
        )
    if suffix in (".zip", ".zst", ".bz2", ".xz", ".7z"):
        raise InputError(f"{name} is compressed, and only gzip is read. Unpack it first.")
    if stamp and not stamp[0]:
        raise InputError(f"{name} is empty.")
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(f"The path {name!a} is not valid Unicode. Rename the file.")

    def describe(reader: str) -> tuple[list[str], list[str]]:
        query = f"DESCRIBE SELECT * FROM {reader}"
        found = database.rows(query, {**options, "path": glob.escape(str(path))})
        return [str(row[0]) for row in found], [str(row[1]) for row in found]

    text = None
    options: dict[str, Any] = {"compression": "gzip" if is_zipped(name) else "uncompressed"}
    if suffix in (".parquet", ".pq"):
        options, opening = {}, "read_parquet($path, hive_partitioning = false"
        headings, types = describe(reader := f"(FROM {opening}) {_EVERY_ROW})")
        # DuckDB's own partitioning would guess their types, and replace the file's columns.
        lacking = by_folder - set(map(heading_key, headings))
        if folders := [folder for key, folder in _folders(path).items() if key in lacking]:
            options = {f"f{n}": _FOLDER.format(re.escape(x)) for n, x in enumerate(folders)}
            cells = ", ".join(_FOLDER_CELL.format(option) for option in options)
            rows = f"{opening}, filename = '_file') {_EVERY_ROW}"
            reader = f"(SELECT * EXCLUDE (_file), {cells} FROM {rows})"
            headings, types = headings + list(map(unquote, folders)), describe(reader)[1]
    elif suffix in (".jsonl", ".ndjson", ".json"):
        opening = "read_json($path, compression = $compression, hive_partitioning = false"
        headings, types = describe(f"{opening}, sample_size = -1, map_inference_threshold = -1)")
        if all(kind.startswith("STRUCT") or kind.endswith("[]") for kind in types):
            raise InputError(f'{name} needs an object for each row, as from orient="records".')
        # Left to itself, DuckDB rewrites text that looks like a date, and rounds large integers.
        kinds = [kind if kind == "BIGINT" else "JSON" for kind in types]
        options["columns"] = dict(zip(headings, kinds, strict=True))
        cells = ", ".join(_json_cell(f"#{n}", kind) for n, kind in enumerate(types, 1))
        reader = f"(SELECT {cells} FROM {opening}, columns = $columns))"
        types = [kind if kind == "BIGINT" else "VARCHAR" for kind in types]
    else:
        text = Delimited.find(path, name, encoding, wanted)
        headings, types = list(text.header), ["VARCHAR"] * len(text.header)
        options |= {"separator": text.separator, "titles": text.titles}
        options["missing"] = ["", "NA"] if text.from_r else [""]
        reader = f"""
            read_csv($path, delim = $separator, skip = $titles, compression = $compression,
                     header = true, auto_detect = false, hive_partitioning = false,
                     quote = '"', escape = '"', comment = '',
                     nullstr = $missing, allow_quoted_nulls = false,
                     columns = {{{", ".join(f"c{n}: 'VARCHAR'" for n in range(len(types)))}}})
        """
    _check_width(len(types), name)
    reader += f" AS stored({', '.join(f'c{n}' for n in range(len(types)))})"
    return Part(name, reader, [h.strip() for h in headings], types, options, path, stamp, text)


def _json_cell(column: str, kind: str) -> str:
    """Python writes a missing value as a bare NaN."""
    if kind == "BIGINT":
        return column
    text = f"nullif({column}::VARCHAR, 'NaN')"
    return rf"regexp_replace({text}, '\.0$', '')" if kind == "DOUBLE" else f"({text}::JSON ->> '$')"


def _check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} is past the limit of {MAX_COLUMNS:,} columns.")
