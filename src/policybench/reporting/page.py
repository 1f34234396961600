"""A document of headings, text, tables and figures, written as index.html and report.md.

Callers pass plain text, without markup. The page escapes it for each format. Reports are made to
be shared, so the page also cuts every absolute path to its last part, in whatever it is given.
"""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.mathtext import math_to_image
from PIL import Image

from policybench.files import safe_name, text_without_paths
from policybench.reporting.escaping import for_markdown
from policybench.reporting.folder import publish
from policybench.reporting.formats import as_latex, as_markdown
from policybench.reporting.style import PAGE_WIDTH, render

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Page:
    def __init__(self, title: str) -> None:
        self.title = text_without_paths(title)
        self._blocks: list[dict[str, Any]] = []
        self._markdown = [f"# {for_markdown(self.title)}"]
        self._files: dict[str, bytes] = {}

    def heading(self, text: str, level: int = 2) -> None:
        text = text_without_paths(text)
        self._add("heading", f"{'#' * level} {for_markdown(text)}", text=text, level=level)

    def text(self, text: str) -> None:
        text = text_without_paths(text)
        self._add("text", for_markdown(text), text=text)

    def bullets(self, items: Iterable[str]) -> None:
        items = [text_without_paths(item) for item in items]
        self._add("bullets", "\n".join(f"- {for_markdown(item)}" for item in items), lines=items)

    def code(self, text: str) -> None:
        text = text_without_paths(text)
        self._add("code", "\n".join(f"    {line}" for line in text.splitlines()), text=text)

    def equation(self, latex: str) -> None:
        """Add one line of LaTeX, without dollar signs. Matplotlib's mathtext draws it."""
        image = io.BytesIO()
        with mpl.rc_context({"mathtext.fontset": "cm", "font.size": 12}):
            math_to_image(f"${latex}$", image, dpi=220, format="png")
        self._add("equation", f"```math\n{latex}\n```", text=latex, png=_base64(image.getvalue()))

    def table(self, table: pd.DataFrame, caption: str = "", name: str | None = None) -> None:
        """Add a table without its index. A named one also goes to tables/NAME.tex and .md."""
        table = table.map(_cell_without_paths).rename(columns=_cell_without_paths)
        caption = text_without_paths(caption)
        markdown = f"{for_markdown(caption)}\n\n{as_markdown(table)}".strip()
        rows = list(table.itertuples(index=False))
        self._add("table", markdown, caption=caption, header=list(table.columns), rows=rows)
        if name:
            path = f"tables/{safe_name(name)}"
            self._files[f"{path}.tex"] = as_latex(table, caption).encode()
            self._files[f"{path}.md"] = f"{markdown}\n".encode()

    def figure(self, figure: Figure, name: str, caption: str = "") -> None:
        """Add a figure, which is also written as figures/NAME.png and .pdf."""
        name, caption = text_without_paths(name), text_without_paths(caption)
        path = f"figures/{safe_name(name)}"
        png, pdf = render(figure)
        self._files |= {f"{path}.png": png, f"{path}.pdf": pdf}
        markdown = f"![{for_markdown(name)}]({path}.png)\n\n{for_markdown(caption)}".strip()
        percent = min(100, round(100 * figure.get_figwidth() / PAGE_WIDTH))
        self._add("figure", markdown, name=name, caption=caption, webp=_webp(png), width=percent)

    def attach(self, name: str, content: str) -> None:
        """Add a file, which is written beside the page."""
        self._files[name] = text_without_paths(content).encode()

    def write(self, folder: Path) -> Path:
        """Write everything, in place of the last page in this folder. Returns index.html."""
        template = TEMPLATES.get_template("page.html.jinja")
        html = template.render(title=self.title, blocks=self._blocks)
        markdown = "\n\n".join(self._markdown)
        self._files |= {"index.html": f"{html}\n".encode(), "report.md": f"{markdown}\n".encode()}
        publish(folder, self._files)
        return folder / "index.html"

    def _add(self, kind: str, markdown: str, **fields: Any) -> None:
        """Add a block to both formats. The HTML template shows each kind from its fields."""
        self._blocks.append({"kind": kind, **fields})
        self._markdown.append(markdown)


def _cell_without_paths(cell: Any) -> Any:
    return text_without_paths(cell) if isinstance(cell, str) else cell


def _webp(png: bytes) -> str:
    """The page embeds every figure, and WebP keeps it small enough to commit or mail."""
    webp = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(webp, "WEBP", quality=72, method=3)
    return _base64(webp.getvalue())


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
