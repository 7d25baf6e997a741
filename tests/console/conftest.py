from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import HEART_LABELS
from tests.support.http import TOKEN, fresh_workspace, serve
from tests.support.models import publish_threshold_model
from tests.support.programs import program

PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def served_workspace():
    with fresh_workspace() as workspace:
        publish_threshold_model(workspace, "beating", HEART_LABELS, thresholds=[0.8, 1.55, 2.25])
        yield workspace


@pytest.fixture(scope="module")
def gateway(served_workspace):
    with serve(served_workspace) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        software_webgl = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=software_webgl)


@pytest.fixture
def faults():
    """What the browser complained of. A test removes what it expects."""
    return []


@pytest.fixture
def user():
    """The questions that the console has asked, and whether the user agrees to the next."""
    return SimpleNamespace(questions=[], agrees=True)


@pytest.fixture
def visitor(browser, gateway, faults, user):
    """A laptop's browser tab. It may log no error, and ask no other host for anything."""

    def answer(dialog):
        user.questions.append(dialog.message or dialog.type)
        dialog.accept() if user.agrees else dialog.dismiss()

    def note_request(request):
        if not request.url.startswith((f"{gateway.url}/", "blob:", "data:", "file:")):
            faults.append(request.url)

    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", note_request)
    page.on("dialog", answer)
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(visitor, gateway):
    """Signed in by the link that `serve` prints."""
    visitor.goto(f"{gateway.url}/#token={TOKEN}")
    expect(visitor.get_by_role("heading", name="Segment a study")).to_be_visible()
    return visitor
