"""kombu's filesystem transport, made safe for several workers and for kills.

kombu writes a message in place and takes it by copying, so a reader can meet half of one.
Here a message appears by a rename, and belongs to whoever unlinks it.
"""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem


def messages(folder: Path, queue: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """What waits in a queue, oldest first."""
    for path in sorted(folder.glob(f"*.{queue}.msg")):
        try:
            yield path, json.loads(path.read_bytes())
        except FileNotFoundError:
            continue
        except ValueError:  # Left empty by a power cut. Its work will be sent again.
            path.unlink(missing_ok=True)


class FolderChannel(filesystem.Channel):
    supports_fanout = False

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        path = Path(self.data_folder_in) / f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg"
        draft = path.with_suffix(".draft")
        try:
            draft.write_text(json.dumps(payload))
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> dict[str, Any]:
        for path, message in messages(Path(self.data_folder_in), queue):
            with suppress(FileNotFoundError):
                path.unlink()
                return message
        raise Empty


class Transport(filesystem.Transport):
    Channel = FolderChannel
