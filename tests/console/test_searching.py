from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from segwright_gateway.console.report import search_report
from segwright_searcher.planning.mdgru import MD_GRU
from segwright_searcher.progress import Iteration, Search, TrialSummary
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import SEARCH_PROGRESS, WORST_CASES
from tests.support.browser import as_file, finished_job, open_job, press
from tests.support.http import nifti_bytes
from tests.support.training import add_phantoms

HAS_COLOUR = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.some((value, at, all) => at % 4 == 0 && all[at + 2] - value > 100)"""


def test_the_report_needs_no_server_and_keeps_text_as_text(visitor, tmp_path):
    note = "</script><script>alert(1)</script> é"
    found = MD_GRU.replace(layers=(MD_GRU.layers[0].replace(kernel=3), *MD_GRU.layers[1:]))
    search = Search(
        id="1",
        dataset="<i>heads</i>",
        name="lesions",
        status="done",
        created=datetime.now(UTC),
        budget_s=60,
        seconds_left=0,
        iterations=[Iteration(architecture=MD_GRU, gmac=2, mean_reward=0.6, best_reward=0.7)],
        trials=[
            TrialSummary(id="a", iteration=0, dice=0.7, gmac=1.5, reward=0.7),
            TrialSummary(id="b", iteration=0, dice=None, gmac=9, reward=0.7, error="Diverged."),
        ],
        start=MD_GRU,
        winner=found,
        notes=[note],
    )
    (path := tmp_path / "report.html").write_text(search_report(search), encoding="utf-8")
    visitor.context.set_offline(True)
    visitor.goto(path.as_uri())
    for text in (note, "<i>heads</i>", "1 trial failed"):
        expect(visitor.get_by_text(text)).to_be_visible()
    expect(visitor.locator(".changed")).to_have_text(["16 channels, 3×3"])  # noqa: RUF001
    for name in ("Reward by iteration", "Dice against cost"):
        visitor.wait_for_function(HAS_COLOUR, arg=visitor.get_by_label(name).element_handle())


@pytest.mark.slow
def test_a_search_is_followed_to_its_model_which_then_learns_from_reviews(
    page, gateway, served_workspace, tmp_path, user, faults
):
    page.get_by_role("link", name="Searches").click()
    expect(page.get_by_text("segwright dataset add")).to_be_visible()
    add_phantoms(served_workspace, tmp_path)
    page.reload()

    def start(name, budget):
        page.get_by_role("link", name="Searches").click()
        page.get_by_label("Model name").fill(name)
        page.get_by_label("Time budget").fill(budget)
        page.keyboard.press("Enter")

    start("ring", "a while")
    expect(page.locator(".field", has_text="Time budget")).to_contain_text("Give a time of")
    assert "400" in faults.pop()
    start("ring", "45s")
    expect(page.get_by_role("heading", name="Search for ring")).to_be_visible()
    expect(page.get_by_text("Time left")).to_be_visible()
    expect(page.get_by_role("link", name="ring:1")).to_be_visible()
    expect(page.get_by_role("columnheader", name="Network found")).to_be_visible()
    dice = gateway.request("GET", "/v1/models/ring").json()["scores"]["dice"]["mean"]
    expect(page.locator(".tiles").first).to_contain_text(f"Mean Dice{dice:.3f}")
    first_search = page.url
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download report").click()
    assert "<title>Search for ring" in saved.value.path().read_text()
    page.get_by_role("link", name="ring:1").click()
    expect(page.get_by_role("row", name="Crescent")).to_be_visible()
    expect(page.locator(".cases img").first).to_be_visible()

    for seed in 100, 101:
        job = finished_job(gateway, "ring", as_file(nifti_bytes(seed, 64, 8)))
        open_job(page, gateway, job)
        press(page, "Accept")
        expect(page.get_by_text("Accepted by")).to_be_visible()
    page.get_by_role("link", name="Learn").click()
    press(page, "Keep as a dataset")
    expect(page.get_by_text("2 cases of 2 patients")).to_be_visible()
    page.get_by_label("Time budget").fill("5s")
    press(page, "Fine-tune")
    page.get_by_role("link", name="Compare the two versions").click()
    expect(page.get_by_text("Both are scored on the same patients")).to_be_visible()
    expect(page.get_by_role("columnheader", name="Version 1, in use")).to_be_visible()
    press(page, "Promote this version")
    expect(page.get_by_role("link", name="Version 2")).to_contain_text("in use")
    page.goto(first_search)
    expect(page.get_by_text("ring:2 is in use")).to_be_visible()

    start("unwanted", "1h")
    page.get_by_role("button", name="Cancel search").hover()
    page.mouse.down()
    shown = page.locator(".tiles").inner_text()
    expect(page.locator(".tiles")).not_to_have_text(shown, use_inner_text=True)  # A poll came.
    page.mouse.up()
    expect(page.locator(".badge")).to_have_text("cancelled")
    assert "publish no model" in user.questions[-1]

    (served_workspace.searches / page.url.rpartition("/")[2] / SEARCH_PROGRESS).write_text("{")
    page.get_by_role("link", name="Searches").click()
    expect(page.locator(".list .badge")).to_have_text(["failed", "done", "done"])
    page.get_by_role("link", name="Open").first.click()
    expect(page.get_by_text("Its record is damaged")).to_be_visible()
    assert str(served_workspace.root) not in page.content()

    (ModelRegistry(served_workspace).get("ring:1").folder / WORST_CASES / "0.png").unlink()
    page.goto(f"{gateway.url}/#/models/ring/1")
    expect(page.get_by_text("This picture is missing")).to_be_visible()
    expect(page.locator(".cases img").first).to_be_visible()
    assert "404" in faults.pop()
