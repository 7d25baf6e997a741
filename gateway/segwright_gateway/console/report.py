"""A search as one HTML file that needs no server, drawn by the console's own modules."""

import posixpath
import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from segwright_searcher.progress import Search

HERE = Path(__file__).parent
RELATIVE_IMPORT = re.compile(r'(?<=from ")\.[^"]+')
MODULES = (
    "report.js",
    "training/search-view.js",
    "training/architecture.js",
    "common/charts.js",
    "common/dom.js",
    "common/format.js",
    "vendor/chart.min.js",
)


def search_report(search: Search) -> str:
    """Reward by iteration, Dice against cost, and the network found beside the starting one."""
    templates = Environment(loader=FileSystemLoader(HERE / "templates"), autoescape=True)
    return templates.get_template("report.html").render(
        search=search.model_dump(mode="json"),
        style=_embedded("style.css", "text/css"),
        imports={f"console/{name}": _embedded(name, "text/javascript") for name in MODULES},
    )


def _embedded(name: str, media_type: str) -> str:
    """A data URL has no folder to import from, so relative imports go through the import map."""

    def mapped(match: re.Match[str]) -> str:
        return posixpath.normpath(f"console/{posixpath.dirname(name)}/{match[0]}")

    source = (HERE / "static" / name).read_text(encoding="utf-8")
    content = RELATIVE_IMPORT.sub(mapped, source).encode()
    return f"data:{media_type};charset=utf-8;base64,{b64encode(content).decode()}"
