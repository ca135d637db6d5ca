"""A small kit for drawing charts as SVG. It knows marks, axes and panels, and no statistics."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from latelift.errors import InputError
from latelift.report.numbers import printable
from latelift.storage.files import FilePath, atomic
from latelift.types import Array

Shape = Literal["line", "dashed", "rule", "area", "dot", "ring", "cross", "label"]

INK, MUTED, GRID = "#1c2430", "#5a6472", "#e4e7ec"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
WIDE, NARROW = 840, 340  # pixels: a page, and a phone
LETTER, LEADING, GAP = 7.0, 17, 28  # pixels: a letter's width, a line's height, between panels
BOLD = 1.12  # how much wider bold letters are
CONTEXT = 4  # letters kept on each side of where two long names differ
ACROSS = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Mark:
    """Points in the axes' units. One with a NaN is left out, and an infinity is the panel's edge.

    `text` is what a label says. For any other shape it is the tooltip, or its name in a legend.
    """

    shape: Shape
    x: Any = ()
    y: Any = ()
    colour: str = INK
    opacity: float = 1.0
    text: str = ""


@dataclass(frozen=True, eq=False)
class Panel:
    """With `rows`, y counts them from the top, and each is named by one or two lines of text."""

    title: str
    x_title: str
    y_title: str
    marks: Sequence[Mark]
    rows: Sequence[Sequence[str]] = ()
    x_suffix: str = ""
    y_suffix: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """A figure that notebooks display. The axes named in `shared` have one range in all panels."""

    title: str
    panels: Sequence[Panel]
    legend: Sequence[Mark] = field(default_factory=list)
    shared: str = ""

    def svg(self, width: int = WIDE) -> str:
        """The chart, laid out for `width` pixels. It shrinks to fit a narrower place."""
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        _add(root, "title", self.title)
        _add(root, "rect", width="100%", height="100%", fill="#fff")
        top = 0.0
        for line in _wrapped(self.title, width / (BOLD * 14 / 12)):
            top += LEADING + 2
            _add(root, "text", line, x=0, y=top - 4, font_size=14, font_weight=600)
        top = _legend(root, self.legend, top + 4, width)
        columns = 2 if width >= 2 * NARROW and len(self.panels) > 1 else 1
        each = (width - GAP * (columns - 1)) / columns
        titles = _apart([panel.title for panel in self.panels], each / BOLD)
        panels = [replace(p, title=title) for p, title in zip(self.panels, titles, strict=True)]
        for first in range(0, len(panels), columns):
            top = max(
                _panel(root, panel, self._ranges(panel), k * (each + GAP), top + 10, each)
                for k, panel in enumerate(panels[first : first + columns])
            )
        height = round(top)
        root.attrib |= _attributes(
            viewBox=f"0 0 {width} {height}",
            width=width,
            height=height,
            style="max-width:100%;height:auto",
            font_family=FONT,
            font_size=12,
            fill=INK,
        )
        return tostring(root, encoding="unicode")

    def save(self, path: FilePath, *, width: int = WIDE) -> None:
        """Write an SVG file, atomically."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"A chart is saved as SVG. End the name {path} in .svg.")
        with atomic(path) as temporary:
            temporary.write_text(self.svg(width), encoding="utf-8")

    def __repr__(self) -> str:
        return f"Chart({self.title!r})"

    def _repr_svg_(self) -> str:
        return self.svg()

    def _repr_html_(self) -> str:
        return self.svg()

    def _ranges(self, panel: Panel) -> list[Array]:
        return [_range(self.panels if axis in self.shared else [panel], axis) for axis in "xy"]


def band(x: Any, lower: Any, upper: Any, colour: str, opacity: float = 0.18) -> Mark:
    x, lower, upper = (np.asarray(values, float) for values in (x, lower, upper))
    return Mark("area", [*x, *x[::-1]], [*lower, *upper[::-1]], colour, opacity)


def ticks(ends: Array, most: int) -> Array:
    """At most `most` + 1 round numbers between the two `ends`."""
    low, high = ends
    power = 10 ** np.floor(np.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10, 20) if k * power * most >= high - low)
    return np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) * step + 0.0


def _range(panels: Sequence[Panel], axis: str) -> Array:
    """From zero to every mark, with a margin on any side that does not end at zero."""
    marks = (np.ravel(getattr(mark, axis)) for panel in panels for mark in panel.marks)
    values = np.concatenate([[0.0], *marks]).astype(float)
    ends = np.array([end(values[np.isfinite(values)]) for end in (np.min, np.max)])
    return ends + 0.04 * np.ptp(ends) * np.sign(ends) if ends.any() else np.array([-1.0, 1.0])


def _legend(root: Element, keys: Sequence[Mark], top: float, width: float) -> float:
    left = width
    texts = _apart([key.text for key in keys], min(width - 30, 40 * LETTER))
    for key, text in zip(keys, texts, strict=True):
        if left + 26 + _width(text) > width:
            left, top = 0, top + LEADING + 2
        x, y = np.array([left + 10.0]), np.array([top - 8])
        if key.shape == "area":
            x, y = x + np.array([-8, 8, 8, -8]), y + np.array([-6, -6, 6, 6])
        elif key.shape in ("line", "dashed", "rule"):
            x, y = x + np.array([-9, 9]), y + np.zeros(2)
        _mark(root, key, x, y)
        _add(root, "text", text, x=left + 24, y=top - 4, fill=MUTED)
        left += 24 + _width(text) + 12
    return top


def _panel(
    root: Element, panel: Panel, ranges: list[Array], edge: float, top: float, width: float
) -> float:
    """Draw a panel, and return where it ends."""
    group, (x_range, y_range) = _add(root, "g"), ranges
    for text, style in ((panel.title, {"font_weight": 600}), (panel.y_title, {"fill": MUTED})):
        if text:
            top += LEADING
            room = width / BOLD if "font_weight" in style else width
            _add(group, "text", _fitted(text, room), x=edge, y=top - 4, **style)
    if panel.rows:
        places, names = np.arange(len(panel.rows), dtype=float), panel.rows
        y_range = np.array([len(names) - 0.5, -0.5])
        height = len(names) * (14 * max(map(len, names)) + (18 if len(names) < 15 else 6))
    else:
        height = 280 if width > 2 * NARROW else 190
        places = ticks(y_range, height // 27)
        names = [[_tick(value, panel.y_suffix)] for value in places.tolist()]
    margin = min(max((_width(line) for name in names for line in name), default=0), 0.42 * width)
    left, right, top = edge + margin + 10, edge + width - 8, top + 8
    bottom = top + height

    def x(values: Any) -> Array:
        return np.interp(values, x_range, [left, right])

    def y(values: Any) -> Array:
        order = np.argsort(y_range)
        return np.interp(values, y_range[order], np.array([bottom, top])[order])

    firsts = _apart([name[0] for name in names], margin)
    for at, first, name in zip(y(places), firsts, names, strict=True):
        if not panel.rows:
            _add(group, "path", d=f"M{left:.1f} {at:.1f}H{right:.1f}", stroke=GRID)
        for k, line in enumerate([first, *name[1:]]):
            fill = INK if panel.rows and not k else MUTED
            place = {"x": left - 8, "y": at + 11 + 14 * k - 7 * len(name), "text_anchor": "end"}
            _add(group, "text", _fitted(line, margin), fill=fill, **place)
    longest = max(_width(_tick(value, panel.x_suffix)) for value in ticks(x_range, 5))
    for value in ticks(x_range, int(np.clip((right - left) / (longest + 12), 3, 9))):
        at, text = float(x(value)), _tick(value, panel.x_suffix)
        line = f"M{at:.1f} {top if panel.rows else bottom:.1f}V{bottom + 4:.1f}"
        _add(group, "path", d=line, stroke=GRID if panel.rows else MUTED)
        centre = min(at, edge + width - _width(text) / 2)
        _add(group, "text", text, x=centre, y=bottom + 17, text_anchor="middle", fill=MUTED)
    _add(group, "path", d=f"M{left:.1f} {bottom:.1f}H{right:.1f}", stroke=MUTED)
    title = _fitted(panel.x_title, width)
    centre = min((left + right) / 2, edge + width - _width(title) / 2)
    _add(group, "text", title, x=centre, y=bottom + 35, text_anchor="middle", fill=MUTED)

    drawn = _add(group, "g", **{"class": "marks"})
    for mark in panel.marks:
        xs, ys = np.broadcast_arrays(*(np.array(v, float, ndmin=1) for v in (mark.x, mark.y)))
        known = ~np.isnan(xs) & ~np.isnan(ys)
        if known.any():
            _mark(drawn, mark, x(xs[known]), y(ys[known]))
    return bottom + 44


def _mark(parent: Element, mark: Mark, x: Array, y: Array) -> None:
    if mark.shape == "label":
        place = {"x": x.mean(), "y": y.mean() + 4, "text_anchor": "middle"}
        if len(x) == 1 or np.ptp(x) >= _width(mark.text):  # between two points, only if it fits
            _add(parent, "text", mark.text, fill=mark.colour, **place)
        return
    points = [f"{a:.1f} {b:.1f}" for a, b in zip(x, y, strict=True)]
    stamp = _STAMPS.get(mark.shape)
    path = "".join(f"M{point}{stamp}" for point in points) if stamp else "M" + "L".join(points)
    element = _add(parent, "path", d=path, **dict(_paint(mark)))
    if mark.text:
        _add(element, "title", mark.text)


_CIRCLE = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0"
_STAMPS = {"dot": _CIRCLE, "ring": _CIRCLE, "cross": "m-4 -4l8 8m0 -8l-8 8"}


def _paint(mark: Mark) -> Iterator[tuple[str, Any]]:
    if mark.opacity < 1:
        yield "opacity", str(mark.opacity)
    if mark.shape in ("area", "dot"):
        yield "fill", mark.colour
        return
    yield from (("fill", "none"), ("stroke", mark.colour), ("stroke_linejoin", "round"))
    yield "stroke_width", {"rule": 1, "ring": 1.5, "cross": 1.5}.get(mark.shape, 2)
    if mark.shape == "dashed":
        yield "stroke_dasharray", "5 4"


def _tick(value: float, suffix: str) -> str:
    return f"{value:,.10g}{suffix}".replace("-", "\N{MINUS SIGN}")


def _width(text: str) -> float:
    """An upper estimate, as the reader's font is not known."""
    return LETTER * sum(map(_letters, printable(text)))


def _letters(character: str) -> float:
    if character in "mwMW%@…" or east_asian_width(character) in "WF":
        return 1.75
    return 0.6 if character in " fijlrt.,:()-" else 1.1 if character.islower() else 1.25


def _wrapped(text: str, room: float) -> list[str]:
    attempts = (textwrap.wrap(text, letters) for letters in range(int(1.2 * room / LETTER), 0, -1))
    return next(lines for lines in attempts if all(_width(line) <= room for line in lines))


def _fitted(text: str, room: float) -> str:
    """Shortened in the middle, as long names tend to differ at their ends."""
    shown, keep = text, min(len(text), int(1.5 * room / LETTER))
    while _width(shown) > room + 0.01 and keep > 1:
        keep -= 1
        shown = f"{text[: keep - keep // 2]}…{text[len(text) - keep // 2 :]}"
    return shown


def _apart(texts: Sequence[str], room: float) -> list[str]:
    """Each fitted. Those that would then read alike lose what they share, or else get a number."""
    distinct = list(dict.fromkeys(texts))
    short = {text: _fitted(text, room) for text in distinct}
    for shown in set(short.values()):
        if len(alike := [text for text in distinct if short[text] == shown]) > 1:
            start = max(_shared(alike) - CONTEXT, 0)
            end = max(_shared([text[::-1] for text in alike]) - CONTEXT, 0)
            for text in alike:
                own = text[start : max(len(text) - end, start + 2 * CONTEXT)]
                short[text] = _fitted("…" * bool(start) + own + "…" * bool(end), room)
    if len(set(short.values())) < len(distinct):
        short = {text: _fitted(f"{k}: {short[text]}", room) for k, text in enumerate(distinct, 1)}
    return [short[text] for text in texts]


def _shared(texts: Sequence[str]) -> int:
    """How many letters they all begin with."""
    alike = [len(set(letters)) == 1 for letters in zip(*texts, strict=False)]
    return [*alike, False].index(False)


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    element = SubElement(parent, tag, _attributes(**attributes))
    element.text = printable(text)
    return element


def _attributes(**given: Any) -> dict[str, str]:
    return {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in given.items()
    }
