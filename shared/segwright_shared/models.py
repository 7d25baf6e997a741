"""Published models: each version is a Triton model folder that never changes."""

import hashlib
import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from segwright_shared.card import ModelCard
from segwright_shared.errors import NotFoundError, SegwrightError
from segwright_shared.failures import describe
from segwright_shared.locks import lock
from segwright_shared.records import Record, staged
from segwright_shared.workspace import NAME_PATTERN, Workspace, checked_name

BUNDLED = Path(__file__).parent / "bundled"
CARD = "card.json"
ONNX = "1/model.onnx"
HALF_ONNX = "fp16-{}.onnx"
"""Beside the ONNX file: its fp16 twin, named by the compute capability that it was checked on."""
WEIGHTS = "weights.safetensors"
INPUT, OUTPUT = "image", "logits"
DIGEST = "onnx_sha256"

TRITON_CONFIG = """\
backend: "onnxruntime"
max_batch_size: 0
input {{ name: "{input}" data_type: TYPE_FP32 dims: [{channels}, -1, -1, -1] }}
output {{ name: "{output}" data_type: TYPE_FP32 dims: [{classes}, -1, -1, -1] }}
parameters {{ key: "cudnn_conv_algo_search" value {{ string_value: "1" }} }}
parameters {{ key: "{key}" value {{ string_value: "{digest}" }} }}
"""

TRITON_HALF = 'cc_model_filenames {{ key: "{}" value: "{}" }}\n'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedModel:
    """The graph takes float32 (channels, z, y, x) and gives logits (classes, z, y, x)."""

    folder: Path
    card: ModelCard

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX


class Current(Record):
    """The version that a name points at."""

    version: int


class Models:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.models
        self.pointers = workspace.root / "names"

    def names(self) -> list[str]:
        self._admit_bundled()
        return sorted(path.stem for path in self.pointers.glob("[!.]*.json"))

    def survey(self) -> tuple[list[ModelCard], dict[str, str]]:
        """Each name's current card, and what is wrong with those that cannot be read."""
        cards, faults = [], {}
        for name in self.names():
            try:
                cards.append(self.get(name).card)
            except SegwrightError as error:
                faults[name] = str(error)
        return cards, faults

    def versions(self, name: str) -> list[int]:
        self._admit_bundled()
        return self._versions(checked_name(name))

    def current(self, name: str) -> int:
        if name not in (names := self.names()):
            raise NotFoundError(
                f"There is no model {name[:80]!r}. Models: {', '.join(names) or 'none'}."
            )
        return Current.read(self._pointer(name)).version

    def get(self, reference: str) -> PublishedModel:
        """The model called `name`, at its current version, or `name:version`."""
        match = re.fullmatch(rf"({NAME_PATTERN})(?::([0-9]{{1,9}}))?", reference)
        if not match:
            raise NotFoundError(f"{reference[:80]!r} is not a model. Give NAME or NAME:VERSION.")
        name = match[1]
        version = int(match[2] or self.current(name))
        if version not in (versions := self.versions(name)):
            known = ", ".join(map(str, versions)) or "none"
            raise NotFoundError(f"Model {name!r} has no version {version}. Versions: {known}.")
        folder = self._folder(name, version)
        for part in (CARD, ONNX):
            if not (folder / part).is_file():
                raise SegwrightError(f"Model {name}:{version} is damaged: it has no {part}.")
        return PublishedModel(folder, ModelCard.read(folder / CARD))

    def history(self, name: str) -> list[PublishedModel]:
        """The versions that can be read, oldest first."""
        found = []
        for version in self.versions(name):
            with suppress(SegwrightError):
                found.append(self.get(f"{name}:{version}"))
        return found

    def promote(self, name: str, version: int) -> None:
        """Point a name at one of its versions; an earlier one is a rollback."""
        self.get(f"{name}:{version}")
        Current(version=version).write(self._pointer(name))

    def publish(self, card: ModelCard, files: Path) -> PublishedModel:
        """Copy the folder `files` in as the next version of the card's name, not yet promoted."""
        self._admit_bundled()
        return self._publish(card, files)

    def _publish(self, card: ModelCard, files: Path) -> PublishedModel:
        while True:
            version = max(self._versions(checked_name(card.name)), default=0) + 1
            folder = self._folder(card.name, version)
            card = card.but(version=version)
            try:
                with staged(folder) as draft:
                    _copy(files, draft)
                    card.write(draft / CARD)
                    (draft / "config.pbtxt").write_text(_triton_config(card, draft / ONNX))
                return PublishedModel(folder, card)
            except OSError:
                if not folder.exists():  # Otherwise another publisher took this number first.
                    raise

    def _folder(self, name: str, version: int) -> Path:
        return self.root / f"{name}.v{version}"

    def _pointer(self, name: str) -> Path:
        return self.pointers / f"{name}.json"

    def _versions(self, name: str) -> list[int]:
        numbers = (folder.name.partition(".v")[2] for folder in self.root.glob(f"{name}.v*"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def _admit_bundled(self) -> None:
        """Publish each model that ships with Segwright, once per content."""
        for folder, content in _bundled(BUNDLED).items():
            receipt = self.pointers / "bundled" / f"{folder.name}.{content}.json"
            if receipt.exists():
                continue
            try:
                with lock(self.workspace, "bundled"):
                    if not receipt.exists():
                        Current(version=self._admit(folder)).write(receipt)
            except OSError as error:
                log.warning("The bundled model is not available yet. %s", describe(error))

    def _admit(self, folder: Path) -> int:
        """It takes its name only from an earlier bundled model, never from the user's own."""
        card = ModelCard.read(folder / CARD)
        version = self._copy_of(folder, card.name) or self._publish(card, folder).card.version
        pointer = self._pointer(card.name)
        receipts = (self.pointers / "bundled").glob(f"{folder.name}.*.json")
        if not pointer.exists() or Current.read(pointer) in map(Current.read, receipts):
            Current(version=version).write(pointer)
        return version

    def _copy_of(self, folder: Path, name: str) -> int | None:
        """The version left by an admission that was killed before its receipt."""
        wanted = ModelCard.read(folder / CARD)
        for version in self._versions(name)[-1:]:
            with suppress(SegwrightError, FileNotFoundError):
                found = ModelCard.read(self._folder(name, version) / CARD)
                if found == wanted.but(version=version):
                    return version
        return None


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def half_graphs(onnx: Path) -> dict[str, Path]:
    """A graph's fp16 twins, by compute capability."""
    return {path.stem.partition("-")[2]: path for path in onnx.parent.glob(HALF_ONNX.format("*"))}


@cache
def _bundled(root: Path) -> dict[Path, str]:
    """Each bundled model's folder, with the hash of its card and network."""
    return {card.parent: digest(card, card.parent / ONNX) for card in root.glob(f"*/{CARD}")}


def _copy(source: Path, target: Path) -> None:
    """Unlike `copytree`, this keeps a full disk's errno and drops a read-only source's modes."""
    for path in source.rglob("*"):
        if path.is_file():
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def _triton_config(card: ModelCard, onnx: Path) -> str:
    config = TRITON_CONFIG.format(
        input=INPUT,
        output=OUTPUT,
        channels=card.method.preprocessing.network_channels,
        classes=card.method.classes,
        key=DIGEST,
        digest=digest(onnx),
    )
    halves = (TRITON_HALF.format(key, path.name) for key, path in half_graphs(onnx).items())
    return config + "".join(halves)
