"""How figures look: one style per algorithm, at the widths of a paper."""

import hashlib
import io
import re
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
BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
ORANGE = "#e69f00"
SKY = "#56b4e9"
BLACK = "#222222"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
GREY = "#d4d4d4"
LINE_STYLES = ("-", "-.", ":", "--")
MARKERS = "^svDPX<>dph*o"


class Style(TypedDict):
    """Keyword arguments for `Axes.plot`."""

    color: str
    linestyle: str
    marker: str


# The main figure draws all runs as solid lines, so each has a colour of its own. So many colours
# cannot all be told apart by every reader, so lines and markers differ too.
BUILT_IN = {
    name: Style(color=colour, linestyle=line, marker=marker)
    for name, colour, line, marker in [
        ("reinforce", BLACK, "-", "v"),
        ("reinforce_baseline", "#8c8c8c", "--", "^"),
        ("actor_critic", "#8c510a", "--", "<"),
        ("a2c", PURPLE, "-", "P"),
        ("a3c", "#8fbf2f", "--", "X"),
        ("vpg", "#7b3294", "--", ">"),
        ("npg", SKY, "-.", "p"),
        ("trpo", ORANGE, "-", "d"),
        ("ppo", BLUE, "-", "o"),
        ("ddpg", "#00c2c7", "-", "h"),
        ("td3", GREEN, "-", "D"),
        ("sac_v", "#f4a582", "--", "*"),
        ("sac", VERMILION, "-", "s"),
        ("tqc", "#882255", "-.", "<"),
        ("droq", "#999933", "-.", ">"),
        ("td7", "#44aa99", "-.", "H"),
        ("crossq", "#332288", "-.", "^"),
        ("simba", "#aa4499", "-.", "8"),
    ]
}

# Methods that only the atlas has.
_PUBLISHED_COLOURS = {
    "acktr": "#777777",
    "bro": "#997700",
    "dreamerv3": "#6699cc",
    "flashsac": "#ee3377",
    "redq": "#cc6677",
    "simba_v2": "#774411",
    "tdmpc": "#88ccaa",
    "tdmpc2": "#004488",
    "xqc": "#117733",
}
# For all other names. None is a built-in algorithm's colour.
_OTHER_COLOURS = """
    #e6194b #3cb44b #4363d8 #f58231 #911eb4 #00a0b0 #f032e6 #7f9f00
    #9a6324 #800000 #000075 #b8860b #2f4f4f #ff6f91 #6a5acd #c2185b
""".split()  # noqa: SIM905


def in_order(names: Iterable[str]) -> list[str]:
    """The names in the order of a report: built-in algorithms by family, and then the rest."""
    given = set(names)
    others = sorted(given.difference(BUILT_IN), key=lambda name: (_natural_key(name), name))
    return [name for name in BUILT_IN if name in given] + others


def _natural_key(name: str) -> list[str | float]:
    """A key that compares the numbers in names by value, so that epochs=5 precedes epochs=10."""
    number = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
    return [float(part) if number.fullmatch(part) else part for part in number.split(name)]


def styles(names: Iterable[str]) -> dict[str, Style]:
    return {name: style_of(name) for name in names}


def style_of(name: str) -> Style:
    """It depends on the name alone, so that an algorithm looks the same in every figure."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    colour, line, marker, *_ = hashlib.sha256(name.encode()).digest()
    return Style(
        color=_PUBLISHED_COLOURS.get(name, _OTHER_COLOURS[colour % len(_OTHER_COLOURS)]),
        linestyle=LINE_STYLES[line % len(LINE_STYLES)],
        marker=MARKERS[marker % len(MARKERS)],
    )


def theme() -> AbstractContextManager[None]:
    """A context in which to draw figures. Afterwards, Matplotlib's settings are as they were."""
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
    """A formatter for tick labels such as 250k and 1M."""

    def label(value: float, _position: int) -> str:
        size, suffix = next(
            (each for each in ((1e6, "M"), (1e3, "k")) if abs(value) >= each[0]), (1, "")
        )
        return re.sub("^-", "−", f"{value / size:zg}{suffix}")

    return FuncFormatter(label)


def render(figure: Figure) -> tuple[bytes, bytes]:
    """A figure as PNG and PDF. Equal figures give equal bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(DPI)
    canvas: Any = FigureCanvasAgg(figure)  # Matplotlib gives no types for its methods
    pixels, size = canvas.print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image.quantize(256).save(png, "PNG")  # a palette more than halves the file
    # The PDF reuses the layout that was just computed, which is half the cost of drawing.
    figure.set_layout_engine(None)
    with mpl.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
