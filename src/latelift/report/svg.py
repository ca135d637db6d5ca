"""A small kit for drawing charts as SVG. It knows marks, axes and panels, and no statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import ArrayLike

from latelift.errors import InputError
from latelift.figures import printable
from latelift.report.lettering import BOLD, fitted, text_width, wrapped, wrapped_apart
from latelift.storage.files import FilePath, atomic
from latelift.types import Array

Shape = Literal["line", "dashed", "rule", "area", "dot", "ring", "diamond", "cross", "label"]

INK = "#1c2430"  # text and marks
MUTED = "#5a6472"  # axes and lesser text
GRID = "#e4e7ec"  # grid lines
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
WIDE = 840  # pixels: a page
NARROW = 340  # pixels: a phone
LEADING = 17  # pixels: a line's height
GAP = 28  # pixels between panels
ACROSS = (-np.inf, np.inf)  # from one edge of a panel to the other

# The paths of the shapes that are drawn once at each point, relative to it.
_CIRCLE = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0"
_STAMPS = {
    "dot": _CIRCLE,
    "ring": _CIRCLE,
    "diamond": "m-6 0l6 -6l6 6l-6 6z",
    "cross": "m-4 -4l8 8m0 -8l-8 8",
}
SYMBOLS = (  # likewise, for those that tell lines apart without their colours
    "m-4 -4h8v8h-8z",  # a square
    "m0 -6l5.5 10h-11z",  # a triangle
    _CIRCLE,
    "m0 6l5.5 -10h-11z",  # a triangle that points down
    "m-6 0l6 -6l6 6l-6 6z",  # a diamond
    "m-2 -6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",  # a plus
    "m-5 -5h10l-10 10h10z",  # an hourglass
)
SYMBOL_GAP = 90  # pixels between those on one line, at most
_STROKE_WIDTHS = {"line": 2, "dashed": 2, "rule": 1, "ring": 1.5, "diamond": 2, "cross": 1.5}


@dataclass(frozen=True, eq=False)
class Mark:
    """Points in the axes' units. One with a NaN is left out, and an infinity is the panel's edge.

    `text` is what a label says. For any other shape it is the tooltip, or its name in a legend.
    A line with a `symbol`, a place in `SYMBOLS`, carries a few of them.
    """

    shape: Shape
    x: ArrayLike = ()
    y: ArrayLike = ()
    colour: str = INK
    opacity: float = 1.0
    text: str = ""
    symbol: int | None = None


@dataclass(frozen=True, eq=False)
class Beneath:
    """Counts under a panel: a line for each mark, which has its y where its x is a tick."""

    title: str
    counts: Sequence[Mark]


@dataclass(frozen=True, eq=False)
class Panel:
    """With `rows`, y counts them from the top, and each has a name and perhaps a remark."""

    title: str
    x_title: str
    y_title: str
    marks: Sequence[Mark]
    rows: Sequence[Sequence[str]] = ()
    x_suffix: str = ""
    y_suffix: str = ""
    beneath: Beneath | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """A figure that notebooks display. The axes named in `shared` have one range in all panels.

    A `note` stands beneath it.
    """

    title: str
    panels: Sequence[Panel]
    legend: Sequence[Mark] = field(default_factory=list)
    shared: str = ""
    note: str = ""

    def svg(self, width: int = WIDE) -> str:
        """The chart, laid out for `width` pixels. It shrinks to fit a narrower place."""
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        _add(root, "title", self.title)
        _add(root, "rect", width="100%", height="100%", fill="#fff")
        top = _title(root, self.title, width)
        top = _legend(root, self.legend, top + 4, width)
        bottom = self._draw_panels(root, top, width)
        height = round(_note(root, self.note, bottom, width) if self.note else bottom)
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

    def _draw_panels(self, root: Element, top: float, width: int) -> float:
        """In rows of one or two. Returns where they end."""
        n_columns = 2 if width >= 2 * NARROW and len(self.panels) > 1 else 1
        each = (width - GAP * (n_columns - 1)) / n_columns
        titles = wrapped_apart([panel.title for panel in self.panels], each / BOLD)
        n_lines = max((len(title) for title in titles if any(title)), default=0)
        for first in range(0, len(self.panels), n_columns):
            bottoms = []
            for column, panel in enumerate(self.panels[first : first + n_columns]):
                x_range = _range(self.panels if "x" in self.shared else [panel], "x")
                y_range = _range(self.panels if "y" in self.shared else [panel], "y")
                edge = column * (each + GAP)
                for k, line in enumerate(filter(None, titles[first + column]), 1):
                    _add(root, "text", line, x=edge, y=top + 6 + k * LEADING, font_weight=600)
                below_title = top + 10 + n_lines * LEADING
                bottoms.append(_panel(root, panel, x_range, y_range, edge, below_title, each))
            top = max(bottoms)
        return top


def band(
    x: ArrayLike, lower: ArrayLike, upper: ArrayLike, colour: str, opacity: float = 0.18
) -> Mark:
    """The area between two curves: out along the lower, and back along the upper."""
    outline_x = np.concatenate([np.asarray(x, float), np.asarray(x, float)[::-1]])
    outline_y = np.concatenate([np.asarray(lower, float), np.asarray(upper, float)[::-1]])
    return Mark("area", outline_x, outline_y, colour, opacity)


def ticks(ends: Array, most: int) -> Array:
    """At most `most` + 1 round numbers between the two `ends`."""
    low, high = ends
    power = 10 ** np.floor(np.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10, 20) if k * power * most >= high - low)
    first = np.ceil(low / step - 1e-9)
    last = np.floor(high / step + 1e-9)
    return np.arange(first, last + 1) * step + 0.0  # adding zero takes the sign off -0


@dataclass(frozen=True, eq=False)
class _Frame:
    """Where a panel's marks go, in pixels. `y_range` runs from the `bottom` to the `top`."""

    x_range: Array
    y_range: Array
    left: float
    right: float
    top: float
    bottom: float

    def x(self, values: Array) -> Array:
        return np.interp(values, self.x_range, [self.left, self.right])

    def y(self, values: Array) -> Array:
        ascending = np.argsort(self.y_range)
        pixels = np.array([self.bottom, self.top])
        return np.interp(values, self.y_range[ascending], pixels[ascending])

    def across(self, y: float) -> str:
        """The path of a level line."""
        return f"M{self.left:.1f} {y:.1f}H{self.right:.1f}"


@dataclass(frozen=True)
class _Name:
    """The lines of text beside one place on the y axis."""

    dark: list[str]
    muted: list[str]

    @property
    def lines(self) -> list[str]:
        return self.dark + self.muted


def _range(panels: Sequence[Panel], axis: str) -> Array:
    """From zero to every mark, with a margin on any side that does not end at zero."""
    coordinates = [np.zeros(1)]
    for panel in panels:
        coordinates += [np.ravel(getattr(mark, axis)) for mark in panel.marks]
    values = np.concatenate(coordinates).astype(float)
    finite = values[np.isfinite(values)]
    ends = np.array([finite.min(), finite.max()])
    if not ends.any():
        return np.array([-1.0, 1.0])
    return ends + 0.04 * np.ptp(ends) * np.sign(ends)


def _title(root: Element, title: str, width: float) -> float:
    """Draw the chart's title, and return where it ends."""
    top = 0.0
    for line in wrapped(title, width / (BOLD * 14 / 12)):
        top += LEADING + 2
        _add(root, "text", line, x=0, y=top - 4, font_size=14, font_weight=600)
    return top


def _note(root: Element, note: str, top: float, width: float) -> float:
    """Draw the chart's note, and return where it ends."""
    for line in wrapped(note, width):
        top += LEADING
        _add(root, "text", line, x=0, y=top - 4, fill=MUTED)
    return top + 4


def _legend(root: Element, keys: Sequence[Mark], top: float, width: float) -> float:
    """Draw the keys in as many lines as they need, and return where they end."""
    left = width  # so that the first key starts a line
    for key, lines in zip(keys, wrapped_apart([key.text for key in keys], width - 30), strict=True):
        size = text_width(lines[0]) if len(lines) == 1 else width
        if left + 26 + size > width:
            left = 0
            top += LEADING + 2
        across, down = _swatch(key.shape)
        _mark(root, key, left + 10.0 + across, top - 8 + down)
        for k, line in enumerate(lines):
            _add(root, "text", line, x=left + 24, y=top - 4 + k * LEADING, fill=MUTED)
        top += (len(lines) - 1) * LEADING
        left += 24 + size + 12
    return top


def _swatch(shape: Shape) -> tuple[Array, Array]:
    """The points that show a shape in a legend, in pixels from their centre."""
    if shape == "area":
        return np.array([-8, 8, 8, -8]), np.array([-6, -6, 6, 6])
    if shape in ("line", "dashed", "rule"):
        return np.array([-9, 9]), np.zeros(2)
    return np.zeros(1), np.zeros(1)


def _panel(
    root: Element,
    panel: Panel,
    x_range: Array,
    y_range: Array,
    edge: float,
    top: float,
    width: float,
) -> float:
    """Draw a panel from the left `edge`, and return where it ends."""
    group = _add(root, "g")
    for line in wrapped(panel.y_title, width) if panel.y_title else ():
        top += LEADING
        _add(group, "text", line, x=edge, y=top - 4, fill=MUTED)

    room = 0.42 * width
    if panel.rows:
        lines = wrapped_apart([name for name, *_ in panel.rows], room)
        remarks = [[fitted(remark, room) for remark in row[1:]] for row in panel.rows]
        names = list(map(_Name, lines, remarks))
        places = np.arange(len(names), dtype=float)
        y_range = np.array([len(names) - 0.5, -0.5])
        n_lines = max(len(name.lines) for name in names)
        padding = 18 if len(names) < 15 else 6
        height = len(names) * (14 * n_lines + padding)
    else:
        height = 280 if width > 2 * NARROW else 190
        places = ticks(y_range, height // 27)
        names = [_Name([], [_tick(value, panel.y_suffix)]) for value in places.tolist()]
    margin = max((text_width(line) for name in names for line in name.lines), default=0)
    frame = _Frame(
        x_range,
        y_range,
        left=edge + margin + 10,
        right=edge + width - 8,
        top=top + 8,
        bottom=top + 8 + height,
    )
    _y_axis(group, panel, frame, places, names)
    marked = _x_axis(group, panel, frame, edge, width)
    _marks(group, panel.marks, frame)
    bottom = frame.bottom + 44
    return _beneath(group, panel.beneath, frame, marked, edge, bottom) if panel.beneath else bottom


def _beneath(
    group: Element, beneath: Beneath, frame: _Frame, marked: Array, edge: float, top: float
) -> float:
    """Each line begins with its mark's swatch. Returns where they end."""
    top += LEADING - 8
    _add(group, "text", beneath.title, x=edge, y=top - 4, fill=MUTED)
    for mark in beneath.counts:
        top += LEADING
        _mark(group, mark, edge + np.array([0.0, 16.0]), np.full(2, top - 8))
        free = edge + 20
        for value, at in zip(marked, frame.x(marked), strict=True):
            for count in np.asarray(mark.y)[np.isclose(mark.x, value)]:
                text = _tick(count, "")
                half = text_width(text) / 2
                centre = max(at, free + half) if value == marked[0] else at
                if free <= centre - half + 0.5 and centre + half <= frame.right + 8:
                    _add(group, "text", text, x=centre, y=top - 4, text_anchor="middle")
                    free = centre + half + 4
    return top + 6


def _y_axis(
    group: Element, panel: Panel, frame: _Frame, places: Array, names: Sequence[_Name]
) -> None:
    """The name of each place, in the margin. Numbers also get a grid line."""
    for at, name in zip(frame.y(places), names, strict=True):
        if not panel.rows:
            _add(group, "path", d=frame.across(at), stroke=GRID)
        for k, line in enumerate(name.lines):
            fill = INK if k < len(name.dark) else MUTED
            y = at + 11 + 14 * k - 7 * len(name.lines)
            _add(group, "text", line, fill=fill, x=frame.left - 8, y=y, text_anchor="end")


def _x_axis(group: Element, panel: Panel, frame: _Frame, edge: float, width: float) -> Array:
    """Draw the axis and its title, and return its ticks. Among rows, each is a grid line."""

    def write(text: str, centre: float, y: float) -> None:
        inside = min(centre, edge + width - text_width(text) / 2)
        _add(group, "text", text, x=inside, y=y, text_anchor="middle", fill=MUTED)

    longest = max(text_width(_tick(value, panel.x_suffix)) for value in ticks(frame.x_range, 5))
    n_ticks = int(np.clip((frame.right - frame.left) / (longest + 12), 3, 9))
    values = ticks(frame.x_range, n_ticks)
    tick_top = frame.top if panel.rows else frame.bottom
    for value, at in zip(values, frame.x(values), strict=True):
        line = f"M{at:.1f} {tick_top:.1f}V{frame.bottom + 4:.1f}"
        _add(group, "path", d=line, stroke=GRID if panel.rows else MUTED)
        write(_tick(value, panel.x_suffix), at, frame.bottom + 17)
    _add(group, "path", d=frame.across(frame.bottom), stroke=MUTED)
    write(fitted(panel.x_title, width), (frame.left + frame.right) / 2, frame.bottom + 35)
    return values


def _marks(group: Element, marks: Sequence[Mark], frame: _Frame) -> None:
    drawn = _add(group, "g", **{"class": "marks"})
    for mark in marks:
        x = np.array(mark.x, float, ndmin=1)
        y = np.array(mark.y, float, ndmin=1)
        x, y = np.broadcast_arrays(x, y)
        known = ~np.isnan(x) & ~np.isnan(y)
        if known.any():
            _mark(drawn, mark, frame.x(x[known]), frame.y(y[known]))


def _mark(parent: Element, mark: Mark, x: Array, y: Array) -> None:
    """Draw a mark at points in pixels."""
    if mark.shape == "label":
        _label(parent, mark, x, y)
        return
    points = [f"{across:.1f} {down:.1f}" for across, down in zip(x, y, strict=True)]
    if mark.shape in _STAMPS:
        path = "".join(f"M{point}{_STAMPS[mark.shape]}" for point in points)
    else:
        path = "M" + "L".join(points)
    element = _add(parent, "path", d=path)
    element.attrib |= _paint(mark)
    if mark.text:
        _add(element, "title", mark.text)
    if mark.symbol is not None:
        _add(parent, "path", d=_symbols(mark.symbol, x, y), fill=mark.colour)


def _symbols(symbol: int, x: Array, y: Array) -> str:
    """The path of those along a line. Each kind has places of its own, so none hides another."""
    count = int(np.ceil(np.ptp(x) / SYMBOL_GAP))
    is_swatch = np.ptp(x) < 20
    steps = np.arange(count) + (3 * symbol % len(SYMBOLS) + 0.5) / len(SYMBOLS)
    across = np.array([x.mean()]) if is_swatch else x[0] + np.ptp(x) * steps / count
    points = zip(across, np.interp(across, x, y), strict=True)
    return "".join(f"M{at:.1f} {down:.1f}{SYMBOLS[symbol]}" for at, down in points)


def _label(parent: Element, mark: Mark, x: Array, y: Array) -> None:
    """Between two points, a label is drawn only if it fits."""
    if len(x) == 1 or np.ptp(x) >= text_width(mark.text):
        baseline = y.mean() + 4
        _add(
            parent,
            "text",
            mark.text,
            fill=mark.colour,
            x=x.mean(),
            y=baseline,
            text_anchor="middle",
        )


def _paint(mark: Mark) -> dict[str, str]:
    paint = {"opacity": str(mark.opacity)} if mark.opacity < 1 else {}
    if mark.shape in ("area", "dot"):
        return paint | {"fill": mark.colour}
    paint |= _attributes(
        fill="none",
        stroke=mark.colour,
        stroke_linejoin="round",
        stroke_width=_STROKE_WIDTHS[mark.shape],
    )
    if mark.shape == "dashed":
        paint["stroke-dasharray"] = "5 4"
    if mark.shape == "diamond":
        paint["fill"] = "#fff"
    return paint


def _tick(value: float, suffix: str) -> str:
    return f"{value:,.10g}{suffix}".replace("-", "\N{MINUS SIGN}")


def _add(parent: Element, tag: str, text: str = "", **attributes: str | float) -> Element:
    element = SubElement(parent, tag, _attributes(**attributes))
    element.text = printable(text)
    return element


def _attributes(**given: str | float) -> dict[str, str]:
    """As SVG spells them: with hyphens in names, and to a tenth of a pixel."""
    return {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in given.items()
    }
