"""Published models: each version is a Triton model folder that never changes."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from segwright_shared.card import ModelCard
from segwright_shared.errors import NotFoundError
from segwright_shared.records import Record, staged
from segwright_shared.workspace import NAME_PATTERN, Workspace, checked_name

BUNDLED = Path(__file__).parent / "bundled"
CARD = "card.json"
ONNX = "1/model.onnx"
WEIGHTS = "weights.safetensors"
INPUT, OUTPUT = "image", "logits"

TRITON_CONFIG = """\
backend: "onnxruntime"
max_batch_size: 0
input {{ name: "{input}" data_type: TYPE_FP32 dims: [{channels}, -1, -1, -1] }}
output {{ name: "{output}" data_type: TYPE_FP32 dims: [{classes}, -1, -1, -1] }}
parameters {{ key: "cudnn_conv_algo_search" value {{ string_value: "1" }} }}
"""


@dataclass(frozen=True)
class PublishedModel:
    """The graph takes float32 (channels, z, y, x) and gives logits (classes, z, y, x)."""

    folder: Path
    card: ModelCard

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX

    @property
    def triton_name(self) -> str:
        return self.folder.name


class Current(Record):
    """The version that a name points at."""

    version: int


class Models:
    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.models
        self.pointers = workspace.root / "names"

    def names(self) -> list[str]:
        self._admit_bundled()
        return sorted(path.stem for path in self.pointers.glob("[!.]*.json"))

    def versions(self, name: str) -> list[int]:
        folders = self.root.glob(f"{checked_name(name)}.v*")
        return sorted(int(folder.suffix.removeprefix(".v")) for folder in folders)

    def current(self, name: str) -> int:
        if name not in (names := self.names()):
            raise NotFoundError(
                f"There is no model {name!r}. Models: {', '.join(names) or 'none'}."
            )
        return Current.read(self.pointers / f"{name}.json").version

    def get(self, reference: str) -> PublishedModel:
        """The model called `name`, at its current version, or `name:version`."""
        match = re.fullmatch(rf"({NAME_PATTERN})(?::([0-9]{{1,9}}))?", reference)
        if not match:
            raise NotFoundError(f"{reference[:80]!r} is not a model. Give NAME or NAME:VERSION.")
        name, current = match[1], self.current(match[1])
        version = int(match[2] or current)
        folder = self._folder(name, version)
        if not folder.exists():
            known = ", ".join(map(str, self.versions(name)))
            raise NotFoundError(f"Model {name!r} has no version {version}. Versions: {known}.")
        return PublishedModel(folder, ModelCard.read(folder / CARD))

    def promote(self, name: str, version: int) -> None:
        """Point a name at one of its versions; an earlier one is a rollback."""
        if version not in self.versions(name):
            raise NotFoundError(f"Model {name!r} has no version {version}.")
        Current(version=version).write(self.pointers / f"{name}.json")

    def publish(self, card: ModelCard, files: Path) -> PublishedModel:
        """Copy the folder `files` in as the next version of the card's name, not yet promoted."""
        while True:
            version = max(self.versions(card.name), default=0) + 1
            folder = self._folder(card.name, version)
            card = card.model_copy(update={"version": version})
            try:
                with staged(folder) as draft:
                    shutil.copytree(files, draft)
                    card.write(draft / CARD)
                    (draft / "config.pbtxt").write_text(_triton_config(card))
                return PublishedModel(folder, card)
            except OSError:
                if not folder.exists():  # Otherwise another publisher took this number first.
                    raise

    def _folder(self, name: str, version: int) -> Path:
        return self.root / f"{name}.v{version}"

    def _admit_bundled(self) -> None:
        """Publish each model that ships with Segwright, once per content."""
        for path in BUNDLED.glob(f"*/{CARD}"):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            admitted = self.pointers / "bundled" / f"{digest}.json"
            if not admitted.exists():
                card = self.publish(ModelCard.read(path), path.parent).card
                self.promote(card.name, card.version)
                Current(version=card.version).write(admitted)


def _triton_config(card: ModelCard) -> str:
    channels, classes = card.method.preprocessing.network_channels, card.method.classes
    return TRITON_CONFIG.format(input=INPUT, output=OUTPUT, channels=channels, classes=classes)
