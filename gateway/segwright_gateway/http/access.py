"""Who may call what. A route needs the `manage` scope unless it says otherwise."""

from collections.abc import Callable
from typing import Literal

from apiflask import HTTPError
from flask import Flask, current_app, g, request

from segwright_gateway.tokens import Token
from segwright_shared.workspace.paths import Workspace

Access = Literal["open", "segment", "manage"]

# Flask and APIFlask make these views. The static files are scripts and styles, never data.
OPEN_ENDPOINTS = {"openapi.spec", "openapi.docs", "static", "console.static"}


def allow[View: Callable[..., object]](access: Access) -> Callable[[View], View]:
    """Open a route to everyone, or to tokens with the `segment` scope."""

    def mark(view: View) -> View:
        view.__dict__["access"] = access
        return view

    return mark


def access_to(app: Flask, endpoint: str | None) -> Access:
    if endpoint is None:  # Any token may learn that there is no such route.
        return "segment"
    if endpoint in OPEN_ENDPOINTS:
        return "open"
    return getattr(app.view_functions[endpoint], "access", "manage")


def check_access() -> None:
    needed = access_to(current_app, request.endpoint)
    if needed == "open":
        return
    token = sent_token()
    if token is None:
        # A Basic challenge makes a browser ask for a password, and then send it for any site.
        scheme = "Basic" if request.path.startswith("/dicom-web/") else "Bearer"
        raise HTTPError(
            401,
            "Send a valid token, as 'Authorization: Bearer TOKEN' or as a Basic password.",
            headers={"WWW-Authenticate": f'{scheme} realm="Segwright"'},
        )
    g.token = token
    if needed == "manage" and token.scope != "manage":
        raise HTTPError(403, f"This needs the 'manage' scope; {token.name!r} has '{token.scope}'.")


def sent_token() -> Token | None:
    given = request.authorization
    secret = given and (given.password if given.type == "basic" else given.token)
    return current_app.extensions["tokens"].find(secret) if secret else None


def caller() -> Token:
    return g.token


def current_workspace() -> Workspace:
    return current_app.extensions["workspace"]
