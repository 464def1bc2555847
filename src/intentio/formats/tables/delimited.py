"""Where the table is in a CSV or TSV file, as people save them.

DuckDB reads a regular UTF-8 file directly. Any other is first copied into that form.
"""

import csv
import gzip
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from intentio._support.files import reading
from intentio.errors import InputError
from intentio.model import heading_key

MAX_LINE = 2_000_000  # DuckDB's own limit.
_TITLE_LINES = 100  # How far down a header is looked for.
_SEPARATORS = ",;\t|"
_QUOTED = r'"[^"]*"'
_BARE_IN_R = {"NA", "NaN", "Inf", "TRUE", "FALSE", "e"}
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]|\0{4}")
_KINDS = {
    b"SQLite format": "a GeoPackage or another SQLite database",
    b"ARROW1": "a Feather file",
    b"PK\3\4": "a zip archive or a spreadsheet",
    b"\x1f\x8b": "compressed with gzip, though its name does not end in .gz",
}


@dataclass(frozen=True)
class Delimited:
    path: Path
    name: str
    encoding: str
    separator: str
    header: tuple[str, ...]
    titles: int  # rows above the header
    looks_regular: bool  # as far as its first lines show
    from_r: bool  # All text is in quotes, so a bare NA is a missing value.

    @classmethod
    def find(cls, path: Path, name: str, encoding: str, wanted: Sequence[str]) -> "Delimited":
        """The header is the row, and the separator is the one, that shows most of `wanted`."""
        with _lines(path, name, encoding) as lines:
            top = list(islice(lines, _TITLE_LINES))
        keys = set(map(heading_key, wanted))
        best, found = (-1, False, 0, 0), None
        for separator in _SEPARATORS:
            with suppress(csv.Error):  # The wrong separator can leave a quote open.
                for titles, row in enumerate(_rows(top, separator)):
                    # NumPy writes its header as a comment.
                    if row and row[0][:1] == "#" and heading_key(row[0][1:]) in keys:
                        row[0] = row[0] if heading_key(row[0]) in keys else row[0][1:]
                    shown = len(keys.intersection(heading_key("\0".join(row)).split("\0")))
                    score = (shown, len(row) > 1, -titles, len(row))
                    if score > best and "".join(row).strip():
                        best, found = score, (separator, titles, row)
                    if shown == len(keys):
                        break
            if best[:3] == (len(keys), True, 0):
                break
        if found is None:
            fault = "has no header row" if "".join(top).strip() else "is empty"
            raise InputError(f"{name} {fault}.")
        separator, titles, row = found
        if "\0" in "".join(row):
            raise wrong_encoding(name, encoding)
        # DuckDB loses rows if the lines that it skips hold quoted breaks, or end in two ways.
        regular = (
            heading_key(encoding) in ("utf8", "utf8sig")
            and len(row) > 1
            and '"' not in "".join(top[:titles])
            and not top[titles].count('"') % 2
            and len({line[len(line.rstrip("\r\n")) :] for line in top} - {""}) < 2
            and not _ends_in_a_long_line(path)
        )
        bare = re.findall(r"[^\W\d_]+", re.sub(_QUOTED, "", "".join(top[titles:])))
        header = tuple(map(str.strip, row))
        from_r = top[titles].startswith('"') and _BARE_IN_R.issuperset(bare)
        return cls(path, name, encoding, separator, header, titles, regular, from_r)

    def copy_to(self, copy: Path) -> None:
        """Write the rows in UTF-8 with commas, or name the first that does not fit the header."""
        width = len(self.header)
        named = max(position for position, heading in enumerate(self.header) if heading) + 1
        with copy.open("w", encoding="utf-8", newline="") as file:
            write = csv.writer(file).writerow
            write(range(width))
            for number, row in self._data():
                if len(row) != width:
                    if "".join(row[width:]).strip() or (len(row) < named and "".join(row).strip()):
                        raise InputError(
                            f"Row {number:,} of {self.name} has a different number of cells from "
                            f"the header ({len(row):,}, not {width:,}): "
                            f"{self.separator.join(row)[:80]!r}. Every row needs a cell, even an "
                            "empty one, under each heading, and a cell that holds "
                            f"{self.separator!r} needs quotes."
                        )
                    row = (row + [""] * width)[:width]
                write(row)

    def row_number(self, position: int) -> int:
        """What a spreadsheet calls a row of the data, given that DuckDB passes over empty lines."""
        with suppress(InputError):  # DuckDB takes longer cells than Python does.
            for number, _ in islice(self._data(), position, None):
                return number
        return position + self.titles + 2

    def _data(self) -> Iterator[tuple[int, list[str]]]:
        number = self.titles + 1
        with _lines(self.path, self.name, self.encoding) as lines:
            for _ in islice(_rows(lines, self.separator), number):
                pass
            if self.from_r:
                cell = f"(?<![^{_SEPARATORS}])NA(?![^{_SEPARATORS}\r\n])"
                lines = map(partial(re.compile(f"({_QUOTED})|{cell}").sub, r"\1"), lines)
            rows = enumerate(_rows(lines, self.separator, strict=True), number + 1)
            try:
                for number, row in rows:
                    if row:
                        yield number, row
            except csv.Error:
                raise InputError(
                    f"Row {number + 1:,} of {self.name} has an unclosed quote, text after a "
                    f"closing quote, or a cell of over {csv.field_size_limit():,} characters. "
                    'Within quotes, write " as "".'
                ) from None


def _ends_in_a_long_line(path: Path) -> bool:
    """DuckDB drops such a line in silence."""
    with path.open("rb") as file:
        if file.seek(0, os.SEEK_END) <= MAX_LINE:
            return False
        file.seek(-MAX_LINE, os.SEEK_END)
        return not re.search(rb"[\r\n]", file.read(MAX_LINE - 2))


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@contextmanager
def _lines(path: Path, name: str, encoding: str) -> Iterator[Iterator[str]]:
    def checked(lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"Line {number:,} of {name} is past the limit of {MAX_LINE:,} characters."
                )
            yield line.removeprefix("\ufeff")  # Files that were joined may each have brought one.

    opener = gzip.open if is_zipped(name) else open
    try:
        with reading(name), opener(path, "rt", encoding=encoding, newline="") as file:
            yield checked(iter(partial(file.readline, MAX_LINE + 1), ""))
    except (UnicodeError, LookupError):
        raise wrong_encoding(name, encoding) from None


def is_zipped(name: str) -> bool:
    return name.lower().endswith((".gz", ".gzip"))


def wrong_encoding(name: str, encoding: str) -> InputError:
    """For the file at `name`, which may be no text at all."""
    with reading(name), (gzip.open if is_zipped(name) else open)(name, "rb") as file:
        head = file.read(4096)
    if _BINARY.search(head) and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        kind = next((_KINDS[start] for start in _KINDS if head.startswith(start)), "a binary file")
        return InputError(
            f"{name} is {kind}. Tables are read from CSV, TSV, Parquet and JSON Lines. Save it as "
            "one of those, or load it with its own library and pass the data frame."
        )
    return InputError(
        f"Cannot read {name} as {encoding}. Save it as UTF-8, or set the encoding option to the "
        "file's own, such as cp1252 or utf-16."
    )
