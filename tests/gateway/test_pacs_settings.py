import re

import pytest

from segwright_gateway.pacs import check
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.errors import InputError
from tests.support.programs import ROOT


def read(workspace, text, encoding="utf-8"):
    (workspace.root / "pacs.yaml").write_text(text, encoding)
    return PacsSettings.of(workspace)


def test_without_a_file_nothing_listens_and_nothing_is_sent(workspace):
    assert check(workspace).startswith("C-STORE is off; models: cardiac; archives: none")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_documented_file_is_read_however_it_is_saved(workspace, encoding):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/pacs.md").read_text(), re.DOTALL)[1]
    settings = read(workspace, example.replace("\n", "\r\n"), encoding)
    assert settings.listener.callers[0].host == "192.0.2.10"
    assert [rule.send_to for rule in settings.rules] == [("main", "research"), ("research",)]


def test_text_that_looks_like_a_number_or_a_truth_stays_text(workspace):
    text = "archives: {a: {ae_title: NO, host: h, port: 0104}, b: {url: 'http://h', password: 012}}"
    a, b = read(workspace, text).archives.values()
    assert (a.ae_title, a.port, b.secret) == ("NO", 104, "012")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("quiet: 3", "quiet: Extra inputs"),
        ("rules: []\nrules: []", "line 2: rules is repeated"),
        ("listener: {port: 11112}", "listener.callers: Field required"),
        ("rules: [{model: a, send_to: b}]", "'b', which is not among the archives"),
        ("archives: {a: {host: h, password: hunter2}}", "give either url, or all of"),
        ("archives:\n  a: {password: 'hunter2}", "line 2"),
    ],
)
def test_a_fault_is_named_and_no_password_is_quoted(workspace, text, cause):
    with pytest.raises(InputError, match=f"pacs.yaml.*{cause}") as refusal:
        read(workspace, text)
    assert "hunter2" not in str(refusal.value)
