"""A search as one HTML file that needs no server, drawn by the console's own modules."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from segwright_searcher.progress import Search

HERE = Path(__file__).parent
MODULES = (
    "report.js",
    "search-view.js",
    "architecture.js",
    "charts.js",
    "dom.js",
    "format.js",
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
    content = (HERE / "static" / name).read_bytes().replace(b'from "./', b'from "console/')
    return f"data:{media_type};charset=utf-8;base64,{b64encode(content).decode()}"
