"""A model as one file: a zip of its card, graphs and weights, or its ONNX graph alone.

A file from elsewhere is data. Only known names are read from it, and nothing in it is unpickled.
"""

import hashlib
import re
import shutil
import tempfile
import zipfile
from base64 import b64decode, b64encode
from os import PathLike
from pathlib import Path

from onnx.helper import set_model_props
from pydantic import ValidationError

from segwright.storage.checks import check_model, read_graph
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, TooLargeError
from segwright_shared.io.folders import LITTER, is_folder
from segwright_shared.io.members import ZIP_FAULTS, ZIP_MAGICS
from segwright_shared.models.card import ModelCard
from segwright_shared.models.files import CARD_KEY, cpu_graph, digest, embed_card
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.records import FROM_STORAGE, StoredRecord, validation_message
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import CARD, CPU_ONNX, ONNX, Workspace, checked_name

MANIFEST, INT8_KEY = "segwright-model.json", "segwright.int8"
PARTS = re.compile(
    r"card\.json|NOTICE\.txt|weights\.safetensors|1/(model|cpu|fp16-[0-9]{1,2}\.[0-9])\.onnx"
)
"""The pictures of the worst cases show patients, so they stay. Triton's config is made anew."""
MOST_BYTES, MOST_TEXT_BYTES = 2**31, 2**25


class Manifest(StoredRecord):
    sha256: dict[str, str]


def export_model(model: str, file: str | PathLike[str]) -> ModelCard:
    """Write `NAME` or `NAME:VERSION` to a file. One that ends in .onnx gets only the graph."""
    published, target = ModelRegistry(Workspace.from_settings()).get(model), Path(file)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {published.card.name}.zip.")
    with tempfile.TemporaryDirectory() as folder, staged(target) as draft:
        copy = Path(shutil.copytree(published.folder, Path(folder, "model")))
        embed_card(published.card, copy / ONNX)
        if target.suffix.lower() == ".onnx":
            _write_graph(copy / ONNX, published.card, draft)
        else:
            _zip(copy, draft)
    return published.card


def import_model(file: str | PathLike[str], name: str | None = None) -> ModelCard:
    """Check an exported model, and publish it as the next version of its name, or of `name`.

    A name that exists keeps pointing where it did. A model that is already there is not added.
    """
    source, models = Path(file), ModelRegistry(Workspace.from_settings())
    if is_folder(source):
        raise InputError(f"{source} is a folder. Give the file that `models export` wrote.")
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder)
        try:
            card = _unpacked(source, files)
            check_model(card, files)
        except ValidationError as error:
            fault = f"it is damaged, or from a newer Segwright: {validation_message(error)[:300]}"
            raise InputError(f"{source} cannot be imported: {fault}.") from None
        except InputError as error:
            raise type(error)(f"{source} cannot be imported: {error}.") from None
        card = card.replace(name=checked_name(card.name if name is None else name))
        with lock(models.workspace, "imports"):
            model = _already_there(models, card, files) or models.publish(card, files)
            if card.name not in models.names():
                models.promote(card.name, model.card.version)
    return model.card


def _zip(folder: Path, target: Path) -> None:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    parts = {name: digest(folder / name) for name in names if PARTS.fullmatch(name)}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, Manifest(sha256=parts).model_dump_json(indent=1))
        for name in parts:
            archive.write(folder / name, name)


def _write_graph(path: Path, card: ModelCard, target: Path) -> None:
    """An int8 copy goes along in the metadata, since its masks differ slightly."""
    graph = read_graph(path)
    if card.method.precision == "int8":
        graph.metadata_props.add(
            key=INT8_KEY, value=b64encode(cpu_graph(path).read_bytes()).decode()
        )
    target.write_bytes(graph.SerializeToString())


def _unpack_graph(source: Path, path: Path) -> str:
    """Gives the card that it holds."""
    graph = read_graph(source)
    metadata = {each.key: each.value for each in graph.metadata_props}
    if CARD_KEY not in metadata:
        raise InputError("it has no card, so it is not a file that `models export` wrote")
    if int8 := metadata.pop(INT8_KEY, None):
        try:
            path.with_name(CPU_ONNX).write_bytes(b64decode(int8))
        except ValueError:
            raise InputError("it is damaged. Copy it again") from None
    set_model_props(graph, metadata)
    path.write_bytes(graph.SerializeToString())
    return metadata[CARD_KEY]


def _unpacked(source: Path, folder: Path) -> ModelCard:
    _check_size(source.stat().st_size, MOST_BYTES)
    (folder / ONNX).parent.mkdir()
    with source.open("rb") as file:
        is_zip = file.read(4).startswith(ZIP_MAGICS)
    if is_zip:
        try:
            with zipfile.ZipFile(source) as archive:
                _unzip(archive, folder)
        except ValidationError:
            raise
        except (*ZIP_FAULTS, EOFError, RuntimeError, ValueError):
            raise InputError("it is damaged or cut short. Copy it again") from None
        text: str | bytes = (folder / CARD).read_bytes()
    else:
        text = _unpack_graph(source, folder / ONNX)
    return ModelCard.model_validate_json(text, context=FROM_STORAGE)


def _unzip(archive: zipfile.ZipFile, folder: Path) -> None:
    """A member gives no more than the size that it declares, and is never made as a link."""
    entries = [x for x in archive.infolist() if not (x.is_dir() or _is_litter(x.filename))]
    names = [entry.filename for entry in entries]
    if MANIFEST not in names:
        raise InputError("it is not a file that `models export` wrote")
    _check_size(sum(entry.file_size for entry in entries), MOST_BYTES)
    for entry in entries:
        if not (entry.filename == MANIFEST or PARTS.fullmatch(entry.filename)):
            raise InputError(f"it holds {entry.filename[:80]!r}, which is no part of a model")
        if entry.filename.endswith((".json", ".txt")):
            _check_size(entry.file_size, MOST_TEXT_BYTES)
    wanted = Manifest.model_validate_json(archive.read(MANIFEST)).sha256
    if sorted(names) != sorted({*wanted, MANIFEST, CARD, ONNX}) or not {CARD, ONNX} <= set(wanted):
        raise InputError("it does not hold the parts that it was exported with")
    for name, sha256 in wanted.items():
        content = archive.read(name)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise InputError(f"its {name} has changed since it was exported")
        (folder / name).write_bytes(content)


def _is_litter(name: str) -> bool:
    return any(map(LITTER.fullmatch, name.split("/")))


def _check_size(size_bytes: int, most_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise TooLargeError(f"it has {size_bytes:,} bytes where the limit is {most_bytes:,}")


def _already_there(models: ModelRegistry, card: ModelCard, files: Path) -> PublishedModel | None:
    parts = [path.relative_to(files) for path in files.rglob("*") if path.name != CARD]
    for model in models.history(card.name):
        if (
            model.card == card.replace(version=model.card.version)
            and all((model.folder / part).exists() for part in parts)
            and read_graph(model.onnx).graph == read_graph(files / ONNX).graph
        ):
            return model
    return None
