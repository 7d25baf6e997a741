"""What a study's results were made of. It lets a run resume, and keeps stale results out."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from segwright.cohort.finding import FoundStudy
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.io.folders import files_under
from segwright_shared.io.voxels import with_partner
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import RESULT

RECEIPT, MASK = ".study.json", "mask.nii.gz"


class Receipt(StoredRecord):
    """`request` is a digest of the model, options and input files, and `result` of result.json.

    `thumbnail` is a JPEG in base64.
    """

    inputs: list[str]
    request: str
    result: str
    confidence: float | None
    thumbnail: str


class StudyFolder(NamedTuple):
    path: Path

    @classmethod
    def all_in(cls, out: Path) -> list[Self]:
        return [cls(result.parent) for result in sorted(out.glob(f"*/**/{RESULT}"))]

    @property
    def receipt(self) -> Receipt | None:
        with suppress(OSError, SegwrightError):
            return Receipt.read(self.path / RECEIPT)
        return None

    @property
    def result(self) -> dict[str, Any]:
        """Empty if there is none."""
        with suppress(OSError, ValueError):
            found = json.loads((self.path / RESULT).read_bytes())
            return found if isinstance(found, dict) and "volumes_ml" in found else {}
        return {}

    @property
    def files(self) -> list[Path]:
        return [self.path / Path(name).name for name in self.result.get("files", ())]

    def digest(self) -> str:
        return hashlib.sha256((self.path / RESULT).read_bytes()).hexdigest()

    def answers(self, request: str) -> bool:
        """A result that `measure` has since made of a corrected mask counts, and is kept."""
        receipt, result = self.receipt, self.result
        if not (receipt and result and receipt.request == request):
            return False
        is_own = receipt.result == self.digest() or result.get("mask_source") == "user"
        return is_own and all(map(Path.exists, self.files))

    def clear(self, study: FoundStudy) -> None:
        """Only our own files go. A run that was killed may have left a mask without a result."""
        is_input = any(Path(x).is_relative_to(self.path) for x in study.paths)
        for file in (*self.files, *[self.path / MASK] * (not is_input), self.path / RESULT):
            with suppress(FileNotFoundError, NotADirectoryError):
                file.unlink()
        with suppress(OSError):
            (self.path / RECEIPT).unlink(missing_ok=True)
            self.path.rmdir()


def request_digest(study: FoundStudy, settings: str, folder: StudyFolder) -> str:
    """A file counts by its name, size and time, so a resumed run reads no voxels."""
    files, own = [], {folder.path / name for name in (RESULT, RECEIPT)}.union(folder.files)
    with suppress(InputError, OSError):
        for path in (each for given in study.paths for each in with_partner(Path(given))):
            for file in files_under(path, repeats=False):
                if file not in own:
                    status = file.stat()
                    files.append((str(file), status.st_size, status.st_mtime_ns))
        return hashlib.sha256(json.dumps([settings, files]).encode()).hexdigest()
    return ""
