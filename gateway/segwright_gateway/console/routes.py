"""The console's page and scripts. All of its data comes from the API, with the user's token."""

from apiflask import APIBlueprint
from flask import Response, render_template

from segwright_gateway.console.report import search_report
from segwright_gateway.http.access import allow, current_workspace
from segwright_gateway.http.openapi import documented, files_of
from segwright_inference.outputs.formats import FORMATS, usual_formats
from segwright_inference.outputs.pictures.drawing import COLOURS
from segwright_searcher.store import SearchStore
from segwright_shared.io.readers import IMAGE_SUFFIXES
from segwright_shared.models.families import FAMILIES

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

ALWAYS = usual_formats(is_dicom=False)
"""The formats that the viewer needs."""

blueprint = APIBlueprint(
    "console",
    __name__,
    static_folder="static",
    static_url_path="/console",
    template_folder="templates",
)


@blueprint.get("/")
@allow("open")
@blueprint.doc(hide=True)
def page() -> Response:
    tables = {
        "colours": COLOURS,
        "families": {
            kind: {"title": row.title, "suits": row.suits} for kind, row in FAMILIES.items()
        },
        "outputs": [
            [name, row.title] for name, row in FORMATS.items() if row.writer and name not in ALWAYS
        ],
        "always": ALWAYS,
        "suffixes": IMAGE_SUFFIXES,
    }
    html = render_template("console.html", tables=tables)
    return Response(html, headers={"Content-Security-Policy": POLICY})


@blueprint.get("/v1/searches/<id>/report")
@documented(files_of("text/html"))
def report(id: str) -> Response:
    """Download a search's report, as one HTML file"""
    search = SearchStore(current_workspace()).shown(id)
    attachment = f"attachment; filename=search-{search.id}.html"
    return Response(search_report(search), headers={"Content-Disposition": attachment})
