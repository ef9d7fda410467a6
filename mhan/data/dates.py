"""Put a column of dates in order. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from dateutil import parser

from mhan.errors import MhanError

_DAY_AND_MONTH = re.compile(r"\s*(?:[^\W\d]+,? )?(\d{1,2})([./-])\s?(\d{1,2})\2\s?\d{2,4}")
_MONTHS = 12
_ISO = "write dates as 2024-03-31"


def parse_dates(dates: Sequence[tuple[str | None, str]]) -> list[float]:
    """Turn dates as written, each with its place, into numbers that sort as the dates do."""
    for text, place in dates:
        if not (text or "").strip():
            raise MhanError(
                f"{place}: no date, which `split: {{by: date}}` needs; fill it in, or set columns.date"
            )
    written = [(text.strip(), place) for text, place in dates if text]
    # Unix times, Excel's serial numbers and 20240331 all sort as numbers.
    if all(re.fullmatch(r"\d+(\.\d+)?", text) for text, _ in written):
        return [float(text) for text, _ in written]
    day_first = _is_day_first(written)
    return [_moment(text, place, day_first) for text, place in written]


def _is_day_first(dates: Sequence[tuple[str, str]]) -> bool:
    numeric = [(match, place) for text, place in dates if (match := _DAY_AND_MONTH.match(text))]
    day_first = [place for match, place in numeric if int(match[1]) > _MONTHS or match[2] == "."]
    month_first = [place for match, place in numeric if int(match[3]) > _MONTHS]
    if day_first and month_first:
        raise MhanError(f"{day_first[0]} has the day first, and {month_first[0]} the month; {_ISO}")
    if numeric and not day_first and not month_first:
        raise MhanError(f'{numeric[0][1]}: "{numeric[0][0][0]}" may have the day or the month first; {_ISO}')
    return bool(day_first)


def _moment(text: str, place: str, day_first: bool) -> float:
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = parser.parse(
                text, default=datetime(1, 1, 1), dayfirst=day_first and not text[:4].isdigit()
            )
        if moment.year == 1:
            raise ValueError
    except (ValueError, OverflowError):
        raise MhanError(f'{place}: "{text}" is not a date with a year; {_ISO}') from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
