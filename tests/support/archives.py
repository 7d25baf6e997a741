"""Archives on loopback that can be told to misbehave, and studies to send to a gateway."""

import json
import threading

from pynetdicom import AE, AllStoragePresentationContexts, evt
from werkzeug import Request, Response
from werkzeug.serving import make_server

from segwright_gateway.http.multipart import events
from tests.support import dicom
from tests.support.http import RELATED, related

RULE = {"model": "bright", "send_to": "archive"}


class Archive:
    """`objects` are the files that it holds, by UID, in the order that they came."""

    def datasets(self, modality=None):
        found = map(dicom.decoded, self.objects.values())
        return [each for each in found if modality in (None, each.Modality)]

    @property
    def modalities(self):
        return [each.Modality for each in self.datasets()]


class StorageProvider(Archive):
    """It answers each C-STORE with `status`."""

    def __init__(self, contexts=AllStoragePresentationContexts):
        self.objects, self.status = {}, 0
        entity = AE("ARCHIVE")
        entity.supported_contexts = contexts
        handlers = [(evt.EVT_C_STORE, self.store)]
        self.server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        port = self.server.server_address[1]
        self.address = {"ae_title": "ARCHIVE", "host": "127.0.0.1", "port": port}

    def store(self, event):
        if not self.status:
            self.objects[event.request.AffectedSOPInstanceUID] = event.encoded_dataset()
        return self.status


class WebArchive(Archive):
    """STOW-RS that refuses duplicates, as Azure's does, and the modalities in `refused`.

    Each of `mishaps` replaces one answer, after the objects have been stored; None leaves it.
    """

    def __init__(self):
        self.objects, self.refused, self.mishaps, self.received = {}, set(), [], 0
        self.is_xml = False
        self.server = make_server("127.0.0.1", 0, Request.application(self.store))
        self.address = {"url": f"http://127.0.0.1:{self.server.port}/dicom-web"}
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def store(self, request):
        files, stored, failed = [], [], []
        for event in events(iter([request.data]), request.mimetype_params["boundary"]):
            files.append(files.pop() + event if isinstance(event, bytes) else b"")
        for file, dataset in zip(files, map(dicom.decoded, files), strict=True):
            self.received += 1
            entry = {"00081155": (uid := dataset.SOPInstanceUID)}
            if uid in self.objects or dataset.Modality in self.refused:
                failed.append(entry | {"00081197": 45070 if uid in self.objects else 0x0122})
            else:
                self.objects[uid] = file
                stored.append(entry)
        if self.mishaps and (mishap := self.mishaps.pop(0)):
            return mishap
        kind, encode = ("xml", _xml) if self.is_xml else ("json", lambda x: json.dumps(_json(x)))
        return Response(
            encode({"00081199": stored, "00081198": failed}),
            200 if not failed else 202 if stored or self.refused else 409,
            content_type=f"application/dicom+{kind}; charset=utf-8",
        )


def _json(dataset):
    return {
        tag: {"Value": list(map(_json, value)) if isinstance(value, list) else [value]}
        for tag, value in dataset.items()
    }


def _xml(dataset, element="NativeDicomModel", more=' xmlns="http://dicom.nema.org/PS3.19"'):
    def values(value):
        if isinstance(value, list):
            return "".join(_xml(item, "Item", "") for item in value)
        return f"<Value>{value}</Value>"

    body = (
        f'<DicomAttribute tag="{tag}">{values(v)}</DicomAttribute>' for tag, v in dataset.items()
    )
    return f"<{element}{more}>{''.join(body)}</{element}>"


def stow(client, images, route="/dicom-web/studies"):
    files = [image if isinstance(image, bytes) else dicom.encoded(image) for image in images]
    return client.post(route, data=related(files), content_type=RELATED)


def scan(**more):
    return dicom.series(dicom.voxels(), **more)


def predecessors(report):
    return [
        cited.ReferencedSOPInstanceUID
        for study in report.get("PredecessorDocumentsSequence", [])
        for series in study.ReferencedSeriesSequence
        for cited in series.ReferencedSOPSequence
    ]
