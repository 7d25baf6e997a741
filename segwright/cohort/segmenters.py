"""Where a cohort's studies are segmented. Each gives its confidence, if known, and a thumbnail."""

import threading
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from segwright.cohort.finding import FoundStudy
from segwright_inference.outputs.pictures.preview import THUMBNAIL_PX, draw_thumbnail
from segwright_inference.outputs.writing import write_outputs
from segwright_inference.pipeline import segment_files
from segwright_shared.models.card import ModelCard
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace


class Options(NamedTuple):
    formats: list[str]
    crf: bool | None
    series: list[str]


class InProcess:
    def __init__(self, model: str, options: Options) -> None:
        self.model = ModelRegistry(Workspace.from_settings()).get(model)
        self.card, self.options, self.turn = self.model.card, options, threading.Lock()

    def __call__(self, study: FoundStudy, folder: Path) -> tuple[float | None, str]:
        options = self.options._asdict()
        segmentation = segment_files(study.inputs, self.model, turn=self.turn, **options)
        result = write_outputs(segmentation, folder, self.options.formats)
        return segmentation.confidence, _encoded(draw_thumbnail(segmentation, result))


class OnGateway:
    """All studies go to the version that the name meant at the start."""

    def __init__(self, server: str, model: str, options: Options) -> None:
        from segwright.api.client import Client

        self.client = lambda: Client(server)
        self.card = ModelCard.model_validate(self.client().model(model))
        self.options = options._replace(formats=[*options.formats, "png"])

    def __call__(self, study: FoundStudy, folder: Path) -> tuple[float | None, str]:
        inputs = [f"{x.channel}={x.path}" if x.channel else x.path for x in study.inputs]
        self.client().segment(inputs, self.card.reference, folder, **self.options._asdict())
        with Image.open(folder / "preview.png") as preview:
            preview.thumbnail((3 * THUMBNAIL_PX, 3 * THUMBNAIL_PX))
            return None, _encoded(preview)


def _encoded(picture: Image.Image) -> str:
    picture.save(file := BytesIO(), "JPEG", quality=80, subsampling=0)
    return b64encode(file.getvalue()).decode()
