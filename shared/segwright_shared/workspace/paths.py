"""Every path of the workspace, which is the folder `SEGWRIGHT_HOME`."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.settings import Settings

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"

# In a dataset's folder.
DATASET, CASES = "dataset.json", "cases"

# In a model version's folder. An fp16 graph lies beside the ONNX file, and is named by the
# compute capability that it was checked on. So does the graph for a CPU, where there is one.
CARD, WEIGHTS, TRITON_CONFIG = "card.json", "weights.safetensors", "config.pbtxt"
ONNX, HALF_ONNX, CPU_ONNX = "1/model.onnx", "fp16-{}.onnx", "cpu.onnx"
WORST_CASES = "cases"

# In the folder of any work: a search, a trial or a job.
ATTEMPTS, OUTCOME = "attempts", "outcome.json"

# In a search's folder, and in each of its trials'. A trial may also keep `WEIGHTS`.
SEARCH_SPEC, SEARCH_PROGRESS, SEARCH_REPORT = "order.json", "search.json", "report.html"
TRIALS, TRIAL_REQUEST, CHECKPOINT = "trials", "request.json", "checkpoint.safetensors"
# The last trial publishes the model. `TRAINED` says that it has ended training and kept `WEIGHTS`.
FINAL_TRIAL, TRAINED = "final", "trained.json"
# Before it, cross-validation has a trial for each fold. Their masks lie in the search's folder.
FIRST_STEP_TRIAL = "first-step"
FOLD_TRIAL, FOLD_MODEL, FOLD_SCORES = "fold-{}", "model", "scores.json"
OUT_OF_FOLD, OUT_OF_FOLD_SCORES = "out-of-fold", "scores.csv"

# In a job's folder. `RESULT` is in every folder of outputs.
JOB, JOB_INPUT, JOB_OUTPUT, RESULT = "job.json", "input", "output", "result.json"
JOB_LABEL, JOB_DESCRIPTION = "label.txt", "description.txt"
JOB_REVIEW, JOB_CORRECTIONS = "review.json", "corrections"  # A folder of outputs for each.

# In the folder of a study that a PACS has sent. The record of its last image is pending, then
# taken, then handled.
PACS_IMAGES, PACS_SENDERS, PACS_UNFINISHED = "images", "senders", "unfinished"
PACS_PENDING, PACS_TAKEN, PACS_HANDLED = "pending.json", "taken.json", "handled.json"


def checked_name(name: str) -> str:
    """A user's name for something, safe as a folder's name and in a Triton config."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{name[:80]!r} cannot be a name. Use up to 64 letters, digits, '-' and '_', "
            "starting with a letter or digit."
        )
    return name


def case_file(case_id: str) -> str:
    """Within a dataset's folder. The id is hashed, since it is the user's text."""
    return f"{CASES}/{hashlib.sha256(case_id.encode()).hexdigest()[:16]}.npz"


def disk_bytes(*folders: Path) -> int:
    """What their files take. One that goes meanwhile counts for nothing."""
    total = 0
    for parent, _, names in (each for folder in folders for each in folder.walk()):
        for name in names:
            with suppress(OSError):
                total += (parent / name).lstat().st_size
    return total


class _Entry:
    """An attribute of `Workspace` that gives one path below its root."""

    def __init__(self, relative: str) -> None:
        self.relative = relative

    def __get__(self, workspace: Workspace, _: object = None) -> Path:
        return workspace.root / self.relative


@dataclass(frozen=True)
class Workspace:
    root: Path

    datasets = _Entry("datasets")
    searches = _Entry("searches")
    models = _Entry("models")  # Triton's model repository: a folder for each published version.
    model_names = _Entry("names")
    bundled_receipts = _Entry("names/bundled")
    deleted_versions = _Entry("names/deleted")  # The highest of each name, which is not used again.
    jobs = _Entry("jobs")

    pacs_settings = _Entry("pacs.yaml")
    pacs = _Entry("pacs")
    pacs_inbox = _Entry("pacs/studies")
    pacs_outbox = _Entry("pacs/outbox")
    pacs_receipts = _Entry("pacs/receipts")

    tokens = _Entry("tokens")
    first_token = _Entry("token")
    audit = _Entry("audit")

    # These hold nothing that cannot be made again.
    cache = _Entry("cache")
    locks = _Entry("locks")
    queue = _Entry("queue")
    uploads = _Entry("uploads")
    services = _Entry("locks/services")
    id_file = _Entry("locks/workspace-id")  # A copy of the workspace gets its own.

    # A restore unpacks into these. Compose has the models on a volume of their own.
    restoring = _Entry(".restoring")
    restoring_models = _Entry("models/.restoring")

    @classmethod
    def from_settings(cls) -> Self:
        workspace = cls(Settings().home.expanduser().absolute())
        workspace.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if workspace.restoring.exists():
            raise SegwrightError(
                f"{workspace.root} is being restored. If that was interrupted, restore it again."
            )
        return workspace

    def contents(self) -> list[Path]:
        return sorted(filter(self.is_kept, self.root.iterdir()))

    def is_kept(self, path: Path) -> bool:
        """Whether an entry of the root is worth keeping. Hidden names are unfinished writes."""
        passing = (self.cache, self.locks, self.queue, self.uploads, self.root / "lost+found")
        return path not in passing and path.name[0] != "."

    def is_empty(self) -> bool:
        """The models do not count: they may be a volume that is mounted in an empty folder."""
        return set(self.contents()) <= {self.models}

    def relative(self, path: Path) -> str:
        """How records and tasks name a path, since each machine may mount the root elsewhere."""
        return str(path.relative_to(self.root))
