"""Results reach an archive whole, whatever it answers."""

import pytest
from pydicom.uid import ComprehensiveSRStorage
from pynetdicom import build_context
from werkzeug import Response

from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import PacsSettings
from tests.support.archives import RULE, StorageProvider, WebArchive, scan, stow

WITH_PICTURES = [RULE | {"formats": ["capture", "sr"]}]
EVERYTHING = ["SEG", "SR", *["OT"] * 6]


@pytest.fixture
def archive():
    archive = WebArchive()
    yield archive
    archive.server.shutdown()


@pytest.fixture
def retry(workspace, archive):
    """Deliver again now. Says whether anything is still to be delivered."""

    def retry(to=archive):
        outbox = Outbox(workspace)
        for path, delivery in zip(sorted(outbox.root.iterdir()), outbox.waiting(), strict=True):
            delivery.replace(due=0).write(path)
        outbox.deliver_due(PacsSettings(archives={"archive": to.address}))
        return bool(outbox.waiting())

    return retry


@pytest.mark.parametrize("is_xml", [False, True])
def test_a_refused_object_is_not_delivered_and_holds_up_no_other(
    client, settle, archive, retry, is_xml
):
    archive.refused, archive.is_xml = {"SEG"}, is_xml
    stow(client, scan())
    settle(WITH_PICTURES)
    assert archive.modalities == EVERYTHING[1:] and retry()
    archive.refused = set()
    assert not retry() and archive.modalities[-1] == "SEG"
    assert archive.received == len(EVERYTHING) + 2


@pytest.mark.parametrize(
    "mishap",
    [
        Response("Busy", 503),
        Response("", 202),
        Response("<html><body>Please sign in</body></html>", 200),
        Response("{}", 200),
        Response('{"00081199": {"Value": [7]}}', 200),
        Response("[]", 409),
    ],
    ids=range(6),
)
def test_after_a_lost_answer_the_rest_arrives_and_nothing_twice(
    client, settle, archive, retry, workspace, mishap
):
    archive.mishaps = [None, mishap]
    stow(client, scan())
    settle(WITH_PICTURES)
    (delivery,) = Outbox(workspace).waiting()
    assert "seg.dcm" in delivery.stored and "sr.dcm" not in delivery.stored
    assert not retry() and archive.modalities == EVERYTHING
    assert archive.received == len(EVERYTHING) + 1


def test_by_c_store_an_archive_gets_what_it_takes(client, settle, archive, retry):
    archive.mishaps = [Response("", 503)]
    stow(client, scan())
    settle()
    only_reports = StorageProvider([build_context(ComprehensiveSRStorage)])
    has_it_all = StorageProvider()
    has_it_all.status = 0x0111
    try:
        assert retry(only_reports) and only_reports.modalities == ["SR"]
        assert not retry(has_it_all)
    finally:
        only_reports.server.shutdown(), has_it_all.server.shutdown()
