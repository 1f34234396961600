"""How figures look: one colour-blind-safe style per algorithm, at the widths of a paper."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, TypedDict

import matplotlib as mpl
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from PIL import Image

COLUMN_WIDTH = 3.25  # inches: one column of a two-column paper
PAGE_WIDTH = 6.75
DPI = 170

# Okabe and Ito's palette, without its yellow, which is faint on white.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222",
)  # fmt: skip
GREY = "#d4d4d4"


class Style(TypedDict):
    """Keyword arguments for `Axes.plot`."""

    color: str
    linestyle: str
    marker: str


# Seven colours cannot tell thirteen algorithms apart, so each has its own marker as well.
BUILT_IN = {
    name: Style(color=colour, linestyle=line, marker=marker)
    for name, colour, line, marker in [
        ("reinforce", BLACK, "-", "v"),
        ("reinforce_baseline", ORANGE, "--", "^"),
        ("actor_critic", SKY, "--", "<"),
        ("a2c", PURPLE, "-", "P"),
        ("a3c", GREEN, "--", "X"),
        ("vpg", VERMILION, "--", ">"),
        ("npg", PURPLE, "--", "p"),
        ("trpo", ORANGE, "-", "d"),
        ("ppo", BLUE, "-", "o"),
        ("ddpg", SKY, "-", "h"),
        ("td3", GREEN, "-", "D"),
        ("sac_v", BLACK, "--", "*"),
        ("sac", VERMILION, "-", "s"),
    ]
}


def in_order(names: Iterable[str]) -> list[str]:
    """Built-in algorithms by family, then the rest by name, with numbers in rising order."""

    def natural(name: str) -> tuple[list[Any], str]:
        parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", name)
        return [float(part) if i % 2 else part for i, part in enumerate(parts)], name

    given = set(names)
    return [name for name in BUILT_IN if name in given] + sorted(given - {*BUILT_IN}, key=natural)


def styles(names: Iterable[str]) -> dict[str, Style]:
    """A style for each name. A built-in keeps its own; others get the least used colours."""
    chosen: dict[str, Style] = {}
    markers = itertools.cycle("^svDPX<>dph*o")
    for name in in_order(names):
        uses = Counter(style["color"] for style in chosen.values())
        colour = min(COLOURS, key=lambda colour: uses[colour])
        line = ("-", "-.", ":", "--")[uses[colour] % 4]
        chosen[name] = BUILT_IN.get(name) or Style(
            color=colour, linestyle=line, marker=next(markers)
        )
    return chosen


def theme() -> AbstractContextManager[None]:
    """Draw inside `with theme():`. It leaves the caller's Matplotlib settings as they were."""
    settings: Any = sns.axes_style("ticks") | {
        "font.sans-serif": ["DejaVu Sans"],  # ships with Matplotlib, so every machine draws alike
        "font.size": 7.5,
        "axes.titlesize": 8.5,
        "axes.grid": True,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": f"cycler(color={COLOURS})",
        "grid.color": "#eeeeee",
        "grid.linewidth": 0.6,
        "legend.frameon": False,
        "legend.fontsize": 7,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "xtick.major.width": 0.6,
        "ytick.major.width": 0.6,
    }
    return mpl.rc_context(settings)


def new_figure(width: float = COLUMN_WIDTH, height: float = 2.4) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def short_numbers() -> FuncFormatter:
    """Tick labels such as 250k and 1M."""

    def label(value: float, _position: int) -> str:
        scale, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
        return f"{value / scale:g}{suffix}"

    return FuncFormatter(label)


def render(figure: Figure) -> tuple[bytes, bytes]:
    """A figure as PNG and PDF. Equal figures give equal bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(DPI)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image.quantize(256).save(png, "PNG")  # a palette more than halves the file
    figure.set_layout_engine(None)  # laying out is half the cost of drawing, and it is done
    with mpl.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
