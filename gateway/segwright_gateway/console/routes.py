"""The console's page and scripts. All of its data comes from the API, with the user's token."""

from apiflask import APIBlueprint
from flask import Response, render_template

from segwright_gateway.access import allow, current_workspace
from segwright_gateway.console.report import search_report
from segwright_gateway.openapi import describes, files_of
from segwright_inference.outputs.drawing import COLOURS
from segwright_searcher.store import Searches

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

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
    html = render_template("console.html", colours=COLOURS)
    return Response(html, headers={"Content-Security-Policy": POLICY})


@blueprint.get("/v1/searches/<id>/report")
@describes(files_of("text/html"))
def report(id: str) -> Response:
    """Download a search's report, as one HTML file"""
    search = Searches(current_workspace()).get(id)
    attachment = f"attachment; filename=search-{search.id}.html"
    return Response(search_report(search), headers={"Content-Disposition": attachment})
