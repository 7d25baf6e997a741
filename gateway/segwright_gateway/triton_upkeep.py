"""One gateway's loop that keeps Triton's memory for what is in use."""

import time
from contextlib import suppress
from typing import NoReturn

from segwright_inference.runtimes.triton import tidy
from segwright_inference.runtimes.triton_models import IdleModels
from segwright_shared.errors import SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace

TICK_S = 5.0


def run(workspace: Workspace, url: str) -> NoReturn:
    models, idle = ModelRegistry(workspace), IdleModels()
    while True:
        current = set()
        for name in models.names():
            with suppress(SegwrightError):
                current.add(models.get(name).folder.name)
        tidy(url, idle, current)
        time.sleep(TICK_S)
