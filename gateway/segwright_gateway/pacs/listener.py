"""The DICOM listener: C-ECHO and C-STORE, from the listed callers only."""

import logging
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydicom.uid import AllTransferSyntaxes, ExplicitVRLittleEndian
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from segwright_gateway.disk import check_fits, room_bytes
from segwright_gateway.pacs.inbox import Inbox, Received
from segwright_gateway.pacs.settings import Caller, Listener
from segwright_shared.errors import InputError, SegwrightError, error_message
from segwright_shared.workspace.paths import Workspace

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
CALLER_NOT_RECOGNISED = (1, 1, 3)
# The first that a sender offers too is chosen, so it is never asked for a lossy one.
SYNTAXES = sorted(
    AllTransferSyntaxes,
    key=lambda uid: (uid != ExplicitVRLittleEndian, uid.is_compressed, "Lossless" not in uid.name),
)

log = logging.getLogger(__name__)


def listen(workspace: Workspace, listener: Listener) -> AE:
    """Serve in threads, until `shutdown` is called on what this returns."""
    entity = AE(listener.ae_title)
    entity.require_called_aet, entity.maximum_pdu_size = True, 2**17
    entity.require_calling_aet = [caller.ae_title for caller in listener.callers]
    entity.add_supported_context(Verification)
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(str(context.abstract_syntax), list(map(str, SYNTAXES)))
    handlers: list[Any] = [
        (evt.EVT_REQUESTED, _admit, [listener]),
        (evt.EVT_C_STORE, _store, [workspace]),
    ]
    try:
        entity.start_server((listener.host, listener.port), block=False, evt_handlers=handlers)
    except OSError as error:
        raise SegwrightError(
            f"The DICOM listener cannot use {listener.host}:{listener.port}: {error.strerror}."
        ) from None
    return entity


def _admit(event: evt.Event, listener: Listener) -> None:
    requestor = event.assoc.requestor
    title = str(getattr(requestor.primitive, "calling_ae_title", "")).strip()
    callers = [caller for caller in listener.callers if caller.ae_title == title]
    if not any(requestor.address in _addresses(caller) for caller in callers):
        fields = {"ae_title": title, "address": requestor.address}
        log.warning("A DICOM caller is not in pacs.yaml.", extra={"fields": fields})
        event.assoc.acse.send_reject(*CALLER_NOT_RECOGNISED)
        event.assoc.kill()


def _addresses(caller: Caller) -> set[object]:
    try:
        return {address[4][0] for address in socket.getaddrinfo(caller.host, None)}
    except OSError, UnicodeError:
        return set()


def _store(event: evt.Event, workspace: Workspace) -> int:
    content = event.encoded_dataset()
    try:
        check_fits(len(content), room_bytes(workspace))
        workspace.uploads.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=workspace.uploads) as folder:
            path = Path(folder, "object")
            path.write_bytes(content)
            Inbox(workspace).store(Received.read(path), event.assoc.requestor.ae_title)
    except (InputError, OSError) as error:
        log.warning("A C-STORE was refused. %s", error_message(error))
        if isinstance(error, InputError):
            return CANNOT_UNDERSTAND
        with suppress(Exception):  # On a damaged object, pydicom raises errors of every type.
            Inbox(workspace).note_refusal(str(event.dataset.StudyInstanceUID))
        return OUT_OF_RESOURCES
    return SUCCESS
