"""The Flask application: its routes, and what happens around every request."""

import logging
import time
import uuid
from functools import partial
from importlib.metadata import version

from apiflask import APIFlask
from flask import Response, current_app, g, request

from segwright_gateway import audit, pacs
from segwright_gateway.console import routes as console
from segwright_gateway.http import openapi
from segwright_gateway.http.access import check_access, current_workspace
from segwright_gateway.http.admission import Admission
from segwright_gateway.http.errors import answer_errors_as_json
from segwright_gateway.metrics import Metrics
from segwright_gateway.routes import datasets, jobs, models, reviews, searches, segment, status
from segwright_gateway.tokens import TokenStore
from segwright_shared.logs import current_id
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace

MAX_JSON_BYTES = 2**20
SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


def create_app(workspace: Workspace) -> APIFlask:
    app = APIFlask(
        __name__,
        title="Segwright",
        version=version("segwright"),
        docs_oauth2_redirect_path=None,
        static_folder="swagger",
        static_url_path="/docs",
    )
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_JSON_BYTES,  # `uploads` raises it, request by request.
        AUTO_SERVERS=False,  # Behind a proxy, it would name the inner address.
        OPENAPI_VERSION="3.1.0",
        DOCS_FAVICON="docs/favicon-32x32.png",
        SWAGGER_UI_CSS="docs/swagger-ui.css",
        SWAGGER_UI_BUNDLE_JS="docs/swagger-ui-bundle.js",
        SWAGGER_UI_STANDALONE_PRESET_JS="docs/swagger-ui-standalone-preset.js",
        SWAGGER_UI_CONFIG={"validatorUrl": None},
    )
    app.extensions.update(
        workspace=workspace,
        tokens=TokenStore(workspace),
        admission=Admission(Settings()),
        metrics=Metrics(workspace),
    )
    for module in (segment, jobs, reviews, models, datasets, searches, status, pacs, console):
        app.register_blueprint(module.blueprint)
    app.before_request(_begin)
    app.before_request(check_access)
    app.after_request(_end)
    app.spec_processor(partial(openapi.complete, app))
    answer_errors_as_json(app)
    return app


def _begin() -> None:
    g.started = time.monotonic()
    current_id.set(uuid.uuid4().hex[:16])


def _end(response: Response) -> Response:
    """Only the route's pattern is recorded: the path and the query are the caller's text."""
    route = f"{request.method} {request.url_rule}" if request.url_rule else "unknown"
    code, seconds = response.status_code, time.monotonic() - g.started
    current_app.extensions["metrics"].count_request(route, code, seconds)
    who = g.token.name if "token" in g else None
    is_routine = request.method in ("GET", "HEAD") and "audit" not in g and code not in (401, 403)
    if who and not is_routine:
        audit.record(current_workspace(), who, route, status=code, **g.get("audit", {}))
    if not is_routine or code >= 500:
        fields = {"who": who, "status": code, "seconds": round(seconds, 3), **g.get("audit", {})}
        log.info(route, extra={"fields": fields})
    for name, value in SAFE_HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["X-Request-Id"] = str(current_id.get())
    return response
