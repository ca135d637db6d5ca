"""How wide a chart's text is, and how to fit it into less room. Widths are in pixels."""

import re
from collections.abc import Sequence
from unicodedata import east_asian_width

from latelift.figures import printable

LETTER = 7.0  # the width of an average letter
BOLD = 1.12  # how much wider bold letters are
CONTEXT = 8  # letters kept on each side of where two long names differ
LONGEST = 75 * LETTER  # of a name that is shown whole
_WORD = re.compile(r"[^ _/-]+[ _/-]*|[ _/-]+")  # with what parts it from the next


def text_width(text: str) -> float:
    """An upper estimate, as the reader's font is not known."""
    return LETTER * sum(_letters(character) for character in printable(text))


def wrapped(text: str, room: float) -> list[str]:
    """In the longest lines that fit. They break at spaces, or after underscores and the like."""
    lines = [""]
    for word in _WORD.findall(printable(text)):
        pieces = [word] if text_width(word.rstrip()) <= room else list(word)
        for piece in pieces:
            if lines[-1] and text_width(lines[-1] + piece.rstrip()) > room + 0.01:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def wrapped_apart(names: Sequence[str], room: float) -> list[list[str]]:
    """Each name whole on a few lines or, if it is longer still, shortened to where it differs."""
    return [wrapped(name, room) for name in fitted_apart(names, LONGEST)]


def fitted(text: str, room: float) -> str:
    """Shortened in the middle, as long names tend to differ at their ends."""
    shown = text
    keep = min(len(text), int(1.5 * room / LETTER))
    while text_width(shown) > room + 0.01 and keep > 1:
        keep -= 1
        at_end = keep // 2
        shown = f"{text[: keep - at_end]}…{text[len(text) - at_end :]}"
    return shown


def fitted_apart(texts: Sequence[str], room: float) -> list[str]:
    """Long ones lose what they all share, and then their middles. Any still alike get a number."""
    distinct = list(dict.fromkeys(texts))
    long = [text for text in distinct if text_width(text) > room]
    own_parts = dict(zip(long, _differing_parts(long), strict=True)) if len(long) > 1 else {}
    short = {text: fitted(own_parts.get(text, text), room) for text in distinct}
    if len(set(short.values())) < len(distinct):
        short = {text: fitted(f"{k}: {short[text]}", room) for k, text in enumerate(distinct, 1)}
    return [short[text] for text in texts]


def _letters(character: str) -> float:
    """A character's width, in average letters."""
    if character in "mwMW%@…" or east_asian_width(character) in "WF":
        return 1.75
    if character in " fijlrt.,:()-":
        return 0.6
    return 1.1 if character.islower() else 1.25


def _differing_parts(texts: Sequence[str]) -> list[str]:
    """Each text, without most of the beginning and the end that all of them share."""
    cut_from_start = max(_shared_start(texts) - CONTEXT, 0)
    cut_from_end = max(_shared_start([text[::-1] for text in texts]) - CONTEXT, 0)
    before = "…" if cut_from_start else ""
    after = "…" if cut_from_end else ""
    parts = []
    for text in texts:
        stop = max(len(text) - cut_from_end, cut_from_start + 2 * CONTEXT)
        parts.append(before + text[cut_from_start:stop] + after)
    return parts


def _shared_start(texts: Sequence[str]) -> int:
    """How many letters they all begin with."""
    count = 0
    for letters in zip(*texts, strict=False):
        if len(set(letters)) > 1:
            break
        count += 1
    return count
