"""Seeded damage to HTTP bodies. The answer must be the undamaged body's mask, or a clear 4xx.

A changed pixel of a bare DICOM file makes another valid file, so there the damage goes to the
multipart framing only. The gzip and zip bodies have checksums, and are damaged anywhere.
"""

import http.client
import json
import random
import re
import socket
from collections import Counter

import numpy as np

from tests.support.dicom import zipped
from tests.support.http import (
    FORM,
    RELATED,
    TOKEN,
    dicom_slices,
    multipart,
    nifti_bytes,
    related,
    voxels,
)

ODD_BYTES = [b"\0", b"\r\n", b"\r\n\r\n", b"--", b'"', b";", b"\xff\xfe", b"9" * 30, b"A" * 20_000]
ODD_BOUNDARIES = ["", '""', "front", "frontier2", "x" * 300, "\xe9", "-", "%s"]


def damage_run(gateway, count, seed):
    """How often each status came. The gateway has the model `bright`."""
    bodies = _bodies()
    expected = voxels(_send(gateway.port, *_framed(bodies[0][1]), bodies[0][0])[1])
    statuses = Counter()
    for number in range(count):
        case = f"{seed}.{number}"
        status, answer = _send(gateway.port, *_damaged(random.Random(case), bodies))
        statuses[status] += 1
        if status == 200:
            assert np.array_equal(voxels(answer), expected), f"case {case} gave another mask"
        else:
            assert 400 <= status < 500, f"case {case}: {status} {answer}"
            assert json.loads(answer)["message"], f"case {case}"
    return statuses


def _bodies():
    """Each as its media type, its bytes, and the places where it may be damaged."""
    scan, slices = nifti_bytes(size=16), dicom_slices(size=16)
    archive = zipped({f"{number}.dcm": file for number, file in enumerate(slices)})
    header = b'Content-Disposition: form-data; name="file"; filename="scan"'
    whole = [
        ("application/gzip", scan),
        (FORM, multipart([(header, scan)])),
        (FORM, multipart([(b'Content-Disposition: form-data; name="a"', b"b"), (header, archive)])),
    ]
    parts = related(slices)
    frames = re.finditer(rb"(\r\n)?--frontier(--\r\n|.*?\r\n\r\n)", parts, re.DOTALL)
    framing = [place for frame in frames for place in range(*frame.span())]
    ends = [(kind, body, [*range(100), *range(len(body) - 30, len(body))]) for kind, body in whole]
    anywhere = [(kind, body, range(len(body))) for kind, body in whole]
    return [*anywhere, *ends, *[(RELATED, parts, framing)] * 3]


def _damaged(rng, bodies):
    media_type, body, places = rng.choice(bodies)
    at = rng.choice(places)
    match rng.choice(["cut", "flip", "flip", "insert", "delete", "boundary", "short", "chunks"]):
        case "cut":
            body = body[: rng.randrange(len(body))]
        case "flip":
            body = body[:at] + bytes([body[at] ^ rng.randrange(1, 256)]) + body[at + 1 :]
        case "insert":
            body = body[:at] + rng.choice(ODD_BYTES) + body[at:]
        case "delete":
            body = body[:at] + body[at + 1 :]
        case "boundary":
            media_type = media_type.replace("frontier", rng.choice(ODD_BOUNDARIES))
        case "short":
            promised = len(body) + rng.choice([0, 1, 10**6, 10**15])
            return f"Content-Length: {promised}", body[: rng.choice([at, None])], media_type
        case "chunks":
            size = rng.choice([b"%x" % at, b"%x" % at, b"%x" % (at + 1), b"-1", b"", b"f" * 20])
            rest = b"%x\r\n%s\r\n" % (len(body) - at, body[at:])
            chunks = size + b"\r\n" + body[:at] + b"\r\n" + rest + rng.choice([b"0\r\n\r\n", b""])
            return "Transfer-Encoding: chunked", chunks, media_type
    return *_framed(body), media_type


def _framed(body):
    return f"Content-Length: {len(body)}", body


def _send(port, framing, body, media_type):
    head = (
        f"POST /v1/models/bright/segment HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        f"Authorization: Bearer {TOKEN}\r\nContent-Type: {media_type}\r\n{framing}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(head.encode("latin-1") + body)
        connection.shutdown(socket.SHUT_WR)
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        return answer.status, answer.read()
