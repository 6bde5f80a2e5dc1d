"""A small static SVG plot. With no script, a page of two thousand of them opens at once and prints."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

from markupsafe import Markup

from medtree_sql.config import Language

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""
    log: bool = False

    def onto(self, start: float, end: float) -> Callable[[float], float]:
        """From a value to its pixel."""
        low, log = self.low, math.log
        slope = (end - start) / (log(self.high / low) if self.log else self.high - low)
        return (lambda x: start + slope * log(x / low)) if self.log else (lambda x: start + slope * (x - low))


def scale(
    values: Iterable[float], language: Language, title: str = "", *, log: bool = False, whole: bool = False
) -> Axis:
    """An axis that holds the values with a margin, ticked at round numbers."""
    items = list(values)
    low, high = min(items), max(items)
    if log and low > 0 and high > 4 * low:
        margin = (high / low) ** 0.05
        low, high = low / margin, high * margin
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        steps = (1, 2, 5) if high < 500 * low else (1, 3) if high < 20_000 * low else (1,)
        marks = [step * 10.0**power for power in powers for step in steps]
        return Axis(low, high, [(at, _short(at, language)) for at in marks if low <= at <= high], title, log=True)
    margin = 0.06 * max(high - low, 1e-3 * abs(high)) or 1.0
    low, high = low - margin, high + margin
    rough = max((high - low) / 5.5, float(whole))
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
    marks = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, [(at, _short(at, language)) for at in marks], title)


def categories(names: Sequence[str], title: str = "", every: int = 1) -> Axis:
    """Names at 0, 1, 2 and so on."""
    return Axis(-0.6, len(names) - 0.4, list(enumerate(names))[::every], title)


def _short(value: float, language: Language) -> str:
    for size, unit in ((1e8, "亿"), (1e4, "万")) if language == "zh" else ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.6g}{unit}"
    return f"{value:.6g}"


class Plot:
    def __init__(self, name: str, x: Axis, y: Axis, width: int = 340, height: int = 220, left: int = 44) -> None:
        self._name, self._x, self._y, self._width, self._height = name, x, y, width, height
        self._left, self._right = left + 16 * bool(y.title), width - 10
        self._top, self._bottom = 8, height - 22 - 16 * bool(x.title)
        self.across, self.up = x.onto(self._left, self._right), y.onto(self._bottom, self._top)
        self._parts: list[str] = []

    @property
    def step(self) -> float:
        """The pixels between two categories across."""
        return self.across(1) - self.across(0)

    def path(self, steps: str, style: str, tip: str = "") -> None:
        self._parts.append(f'<path class="{style}" d="{steps}"' + _ending("path", tip))

    def line(self, points: Iterable[Point], style: str) -> None:
        self.path("M" + "L".join(self._pixels(points)), style)

    def dots(self, points: Iterable[Point], style: str) -> None:
        self.path("".join(f"M{at}h0" for at in self._pixels(points)), f"dots {style}")

    def spans(self, spans: Iterable[tuple[float, float, float]], style: str) -> None:
        """Upright lines, each at an x from one y to another."""
        self.path("".join(f"M{self.across(x):.1f} {self.up(a):.1f}V{self.up(b):.1f}" for x, a, b in spans), style)

    def circle(self, point: Point, radius: float, style: str, tip: str = "") -> None:
        centre = f'cx="{self.across(point[0]):.1f}" cy="{self.up(point[1]):.1f}"'
        self._parts.append(f'<circle class="{style}" {centre} r="{radius:.1f}"' + _ending("circle", tip))

    def text(self, point: Point, text: str) -> None:
        self._parts.append(_text(self.across(point[0]), self.up(point[1]) + 4, text, "figure"))

    def _pixels(self, points: Iterable[Point]) -> list[str]:
        return [f"{self.across(x):.1f} {self.up(y):.1f}" for x, y in points]

    def svg(self) -> Markup:
        left, right, bottom, middle = self._left, self._right, self._bottom, (self._top + self._bottom) / 2
        grid = "".join(f"M{left} {self.up(at):.1f}H{right}" for at, _ in self._y.ticks)
        frame = [f'<path class="grid" d="{grid}"/><path class="axis" d="M{left} {bottom}H{right}"/>']
        frame += [_text(left - 5, self.up(at) + 4, name, "end") for at, name in self._y.ticks]
        frame += [_text(self.across(at), bottom + 15, name) for at, name in self._x.ticks]
        if self._x.title:
            frame.append(_text((left + right) / 2, self._height - 4, self._x.title))
        if self._y.title:
            frame.append(f'<text transform="translate(12 {middle}) rotate(-90)">{escape(self._y.title)}</text>')
        size = f'viewBox="0 0 {self._width} {self._height}"'
        return Markup(f'<svg {size} role="img" aria-label="{escape(self._name)}">{"".join(frame + self._parts)}</svg>')


def _text(x: float, y: float, text: str, style: str = "") -> str:
    mark = f' class="{style}"' if style else ""
    return f'<text{mark} x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'


def _ending(tag: str, tip: str) -> str:
    return f"><title>{escape(tip)}</title></{tag}>" if tip else "/>"
