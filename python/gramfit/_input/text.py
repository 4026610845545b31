"""Says why a column of text cannot be read as numbers, and whether it can as times."""

import itertools
import re
from typing import Any

_SAMPLE = 1000
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_FORMATTED = re.compile(r"\s*[-+(]?[$€£]?\s?\d[\d.,' ]*\s?[%$€£)]?\s*")
_DATE = re.compile(r"\s*(\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T]\d.*)?\s*")
_DURATION = re.compile(r"-?\d+ days?\b.*|\d+:\d\d:\d\d(\.\d+)?")


def cure_of_text(cells: list[Any], otherwise: str) -> str:
    """What the text is, and what to do about it, as the end of a sentence that names its column."""

    def filled() -> Any:
        return ((row, c) for row, c in enumerate(cells) if isinstance(c, str) and c)

    sample = [cell for _, cell in itertools.islice(filled(), _SAMPLE)]
    numbers = sum(isinstance(cell, int | float) and cell == cell for cell in cells[:_SAMPLE])

    def mostly(pattern: re.Pattern[str], more: int = 0) -> bool:
        return 2 * (more + sum(map(bool, map(pattern.fullmatch, sample)))) > len(sample) + more

    if mostly(_NUMBER, numbers):
        stray = next(((row, c) for row, c in filled() if not _NUMBER.fullmatch(c)), None)
        if stray is None:
            return f", in which every cell spells a number; cast it to numbers, or {otherwise}"
        return (
            f", whose cells are mostly numbers, but row {stray[0]} has {stray[1]!r:.40}; correct "
            "it, or tell the file's reader that it stands for a gap"
        )
    if mostly(_DATE) or mostly(_DURATION):
        kind = "dates" if mostly(_DATE) else "durations"
        return f", whose {kind} are still text, such as {sample[0]!r:.40}; parse them first"
    if mostly(_FORMATTED):
        example = next(cell for cell in sample if not _NUMBER.fullmatch(cell))
        return (
            f", whose numbers have separators or signs, as in {example!r:.40}; tell the file's "
            "reader how they are written, or strip those and cast it"
        )
    return f"; {otherwise}"


def may_be_misread(levels: list[Any]) -> bool:
    """Whether a column with these levels could be numbers or dates that are still text."""
    patterns = _NUMBER, _FORMATTED, _DATE, _DURATION
    return any(
        type(level) is not bool and any(pattern.fullmatch(str(level)) for pattern in patterns)
        for level in levels[:_SAMPLE]
        if not str(level)[:1].isalpha()
    )


def require_order_of_time(levels: list[Any]) -> None:
    """Text is sorted as text, which is the order of time only from the year down: 2024-03-09."""
    before: list[int] = []
    for text in sorted(level for level in levels if isinstance(level, str) and level):
        parts = list(map(int, re.findall(r"\d+", text)))
        if not re.fullmatch(r"\d{4}[-+/:. \dQTWZ]*", text) or parts < before:
            raise ValueError(
                f"time holds the text {text!r:.60}, and such values do not sort in the order of "
                "time; give numbers, dates, or an ordered category"
            )
        before = parts
