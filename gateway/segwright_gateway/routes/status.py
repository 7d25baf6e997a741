"""What monitoring asks."""

from apiflask import APIBlueprint
from flask import Response, current_app
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST

from segwright_gateway.health import readiness
from segwright_gateway.http.access import allow, caller, current_workspace
from segwright_gateway.http.errors import RETRY_AFTER_S

blueprint = APIBlueprint("status", __name__)


@blueprint.get("/healthz")
@allow("open")
def healthz() -> ResponseReturnValue:
    """Whether the gateway answers"""
    return {"status": "ok"}


@blueprint.get("/readyz")
@allow("open")
def readyz() -> ResponseReturnValue:
    """Whether a study would be segmented now

    503 names what is not ready. The route is open, so the details are left to `segwright doctor`.
    """
    checks = {check.name: check.ok for check in readiness(current_workspace())}
    if failing := [name for name, ok in checks.items() if not ok]:
        message = f"Not ready: {', '.join(failing)}. `segwright doctor` says more."
        answer = {"status": "not ready", "message": message, "checks": checks}
        return answer, 503, {"Retry-After": str(RETRY_AFTER_S)}
    return {"status": "ready", "checks": checks}


@blueprint.get("/v1/whoami")
@allow("segment")
def whoami() -> ResponseReturnValue:
    """The name and scope of the caller's token"""
    return {"name": caller().name, "scope": caller().scope}


@blueprint.get("/metrics")
@allow("segment")
def metrics() -> Response:
    """Metrics for Prometheus"""
    return Response(current_app.extensions["metrics"].text(), content_type=CONTENT_TYPE_LATEST)
