"""SQL for the ways in which people write numbers."""

POINT_GROUPS = r"[+−-]?[1-9][0-9]{0,2}(\.[0-9]{3})+"
# Wider than what parses, so that a column of "1,234" or "5 %" is reported and not passed over.
NUMBER_LIKE = (
    r"(?i)[-+−(]?[$€£]?[\pZ.,]*[0-9][0-9.,’''\pZ]*(e[-+]?[0-9]+)?[%)€$£-]?|true|false|nan|-?inf"
)


def whole_number(column: str) -> str:
    """Only as it is plainly written. A cast alone would round 1.5, and take 007 for 7."""
    whole = f"try_cast({column} AS BIGINT)"
    return f"(CASE WHEN {whole}::VARCHAR = {column} THEN {whole} END)"


def plain_number(column: str, unclear: str = "false") -> str:
    signed = f"replace({column}, '−', '-')"
    truth = f"CASE lower({column}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    # DuckDB would read the label 3_1 as 31.
    return (
        f"CASE WHEN NOT (contains({column}, '_') OR {unclear}) THEN coalesce("
        f"try_cast({column} AS DOUBLE), try_cast({signed} AS DOUBLE), {truth}) END"
    )


def marked_number(column: str, decimal: str) -> str:
    """With this decimal mark. The other mark, a space or an apostrophe may part the thousands."""
    other = "," if decimal == "." else "."
    group = rf"[{other}’''\pZ]"
    # India's groups are of two digits, but for the last.
    middle = f"({group}[0-9]{{3}})*" if decimal == "," else f"(({group}[0-9]{{3}})*|(,[0-9]{{2}})*)"
    grouped = f"[+−-]?[1-9][0-9]{{0,2}}{middle}{group}[0-9]{{3}}([{decimal}][0-9]*)?"
    digits = (
        f"CASE WHEN regexp_full_match({column}, '{grouped}') "
        f"THEN regexp_replace({column}, '{group}', '', 'g') "
        f"WHEN NOT contains({column}, '{other}') AND NOT contains({column}, '_') THEN {column} END"
    )
    return f"try_cast(replace(replace({digits}, '−', '-'), ',', '.') AS DOUBLE)"
