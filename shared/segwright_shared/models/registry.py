"""Published models: each version is a Triton model folder that never changes."""

import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from segwright_shared.atomic import remove, staged
from segwright_shared.errors import NotFoundError, SegwrightError, UnavailableError, error_message
from segwright_shared.models.card import ModelCard
from segwright_shared.models.files import digest, embed_card, triton_config
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import (
    CARD,
    NAME_PATTERN,
    ONNX,
    TRITON_CONFIG,
    Workspace,
    checked_name,
)

BUNDLED = Path(__file__).parents[1] / "bundled"


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedModel:
    """The graph takes float32 (channels, z, y, x) and gives logits (classes, z, y, x)."""

    folder: Path
    card: ModelCard

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX


class VersionPointer(StoredRecord):
    """The version that a name points at."""

    version: int


class ModelRegistry:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.models
        self.pointers = workspace.model_names

    def names(self) -> list[str]:
        self._install_bundled()
        return sorted(path.stem for path in self.pointers.glob("[!.]*.json"))

    def current_cards(self) -> tuple[list[ModelCard], dict[str, str]]:
        """Each name's current card, and what is wrong with those that cannot be read."""
        cards, faults = [], {}
        for name in self.names():
            try:
                cards.append(self.get(name).card)
            except SegwrightError as error:
                faults[name] = str(error)
        return cards, faults

    def versions(self, name: str) -> list[int]:
        self._install_bundled()
        return self._versions(checked_name(name))

    def current(self, name: str) -> int:
        if name not in (names := self.names()):
            if any(folder.name == name for folder in _bundled(BUNDLED)) and not self._has_bundled():
                raise UnavailableError(
                    f"The model {name!r} cannot be installed: the workspace is full or read-only."
                )
            raise NotFoundError(
                f"There is no model {name[:80]!r}. Models: {', '.join(names) or 'none'}."
            )
        return VersionPointer.read(self._pointer(name)).version

    def get(self, reference: str) -> PublishedModel:
        """The model called `name`, at its current version, or `name:version`."""
        name, given = _parsed(reference)
        version = self._known(name, self.current(name) if given is None else given)
        folder = self._folder(name, version)
        for part in (CARD, ONNX):
            if not (folder / part).is_file():
                raise SegwrightError(f"Model {name}:{version} is damaged: it has no {part}.")
        return PublishedModel(folder, ModelCard.read(folder / CARD))

    def versions_meant(self, reference: str) -> tuple[str, list[int]]:
        """The name, with the version that is given or else with all. No card is read."""
        name, version = _parsed(reference)
        if version is not None:
            return name, [self._known(name, version)]
        return name, self.versions(name) or [self.current(name)]

    def folders(self, name: str) -> list[Path]:
        return [self._folder(name, version) for version in self.versions(name)]

    def is_shipped(self, name: str, version: int) -> bool:
        """Whether it is the one that this release bundles."""
        receipts = (
            self._receipt(*each) for each in _bundled(BUNDLED).items() if each[0].name == name
        )
        return any(x.exists() and VersionPointer.read(x).version == version for x in receipts)

    def delete(self, name: str, versions: list[int]) -> None:
        """The name goes with its last version. A number is never given out again."""
        VersionPointer(version=self._highest(name)).write(self._last_deleted(name))
        if set(self._versions(name)) <= set(versions):
            self._pointer(name).unlink(missing_ok=True)
        for version in set(versions) & set(self._versions(name)):
            remove(self._folder(name, version))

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
        VersionPointer(version=version).write(self._pointer(name))

    def publish(self, card: ModelCard, files: Path) -> PublishedModel:
        """Copy the folder `files` in as the next version of the card's name, not yet promoted."""
        self._install_bundled()
        return self._publish(card, files)

    def _publish(self, card: ModelCard, files: Path) -> PublishedModel:
        while True:
            version = self._highest(checked_name(card.name)) + 1
            folder = self._folder(card.name, version)
            card = card.replace(version=version)
            try:
                with staged(folder) as draft:
                    _copy(files, draft)
                    card.write(draft / CARD)
                    if find_spec("onnx"):  # An install that only serves through Triton has none.
                        embed_card(card, draft / ONNX)
                    (draft / TRITON_CONFIG).write_text(triton_config(card, draft / ONNX))
                return PublishedModel(folder, card)
            except OSError:
                if not folder.exists():  # Otherwise another publisher took this number first.
                    raise

    def _known(self, name: str, version: int) -> int:
        if version not in (versions := self.versions(name)):
            known = ", ".join(map(str, versions)) or "none"
            raise NotFoundError(f"Model {name!r} has no version {version}. Versions: {known}.")
        return version

    def _highest(self, name: str) -> int:
        deleted = self._last_deleted(name)
        least = VersionPointer.read(deleted).version if deleted.exists() else 0
        return max([least, *self._versions(name)])

    def _last_deleted(self, name: str) -> Path:
        return self.workspace.deleted_versions / f"{name}.json"

    def _folder(self, name: str, version: int) -> Path:
        return self.root / f"{name}.v{version}"

    def _pointer(self, name: str) -> Path:
        return self.pointers / f"{name}.json"

    def _versions(self, name: str) -> list[int]:
        numbers = (folder.name.partition(".v")[2] for folder in self.root.glob(f"{name}.v*"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def _has_bundled(self) -> bool:
        return all(self._receipt(*each).exists() for each in _bundled(BUNDLED).items())

    def _receipt(self, folder: Path, content: str) -> Path:
        return self.workspace.bundled_receipts / f"{folder.name}.{content}.json"

    def _install_bundled(self) -> None:
        """Publish each model that ships with Segwright, once per content."""
        for folder, content in _bundled(BUNDLED).items():
            receipt = self._receipt(folder, content)
            if receipt.exists():
                continue
            try:
                with lock(self.workspace, "bundled"):
                    if not receipt.exists():
                        VersionPointer(version=self._install(folder)).write(receipt)
            except OSError as error:
                log.warning("The bundled model is not available yet. %s", error_message(error))

    def _install(self, folder: Path) -> int:
        """Publish a bundled model. Its name moves to it, unless it points at the user's own."""
        card = ModelCard.read(folder / CARD)
        version = self._copy_of(folder, card.name) or self._publish(card, folder).card.version
        pointer = self._pointer(card.name)
        receipts = self.workspace.bundled_receipts.glob(f"{folder.name}.*.json")
        if not pointer.exists() or VersionPointer.read(pointer) in map(
            VersionPointer.read, receipts
        ):
            VersionPointer(version=version).write(pointer)
        return version

    def _copy_of(self, folder: Path, name: str) -> int | None:
        """The version left by an installation that was killed before its receipt."""
        wanted = ModelCard.read(folder / CARD)
        for version in self._versions(name)[-1:]:
            with suppress(SegwrightError, FileNotFoundError):
                found = ModelCard.read(self._folder(name, version) / CARD)
                if found == wanted.replace(version=version):
                    return version
        return None


def _parsed(reference: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(rf"({NAME_PATTERN})(?::([0-9]{{1,9}}))?", reference)):
        raise NotFoundError(f"{reference[:80]!r} is not a model. Give NAME or NAME:VERSION.")
    return match[1], int(match[2]) if match[2] else None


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
