"""What monitoring asks."""

from apiflask import APIBlueprint
from flask import Response, current_app
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST

from segwright_gateway.health import readiness, segmenting_device, training_devices
from segwright_gateway.http.access import allow, caller, current_workspace, sent_token
from segwright_gateway.http.errors import RETRY_AFTER_S

UNUSABLE_GPU = "Networks run on the CPU, since the GPU cannot be used. `segwright doctor` says why."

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

    200 says what runs on a GPU, and warns of one that cannot be used.
    503 says what is not ready, and why. Only a `manage` token is told of paths, hosts and models.
    """
    workspace = current_workspace()
    found = readiness(workspace)
    is_manager = (token := sent_token()) and token.scope == "manage"
    checks = {check.name: check.ok for check in found}
    if failing := [check for check in found if not check.ok]:
        causes = " ".join(each.message if is_manager else each.public_cause for each in failing)
        names = ", ".join(check.name for check in failing)
        message = f"Not ready: {names}. {causes} `segwright doctor` says more."
        answer = {"status": "not ready", "message": message, "checks": checks}
        return answer, 503, {"Retry-After": str(RETRY_AFTER_S)}
    device = segmenting_device()
    runs_on = {"segmenting": device.kind, "training": training_devices(workspace)}
    warnings = [device.fault if is_manager else UNUSABLE_GPU] if device.fault else []
    return {"status": "ready", "checks": checks, "runs_on": runs_on, "warnings": warnings}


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
