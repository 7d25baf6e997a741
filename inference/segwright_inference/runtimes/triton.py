"""A network served by Triton, over gRPC, with its tensors in shared memory where that works."""

import atexit
import logging
import math
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from segwright_inference.runtimes.triton_memory import Regions, release_orphans
from segwright_inference.runtimes.triton_models import ASK_TIMEOUT_S, IdleModels, unload_others
from segwright_shared.errors import SegwrightError, TooLargeError, UnavailableError
from segwright_shared.gpus import OUT_OF_MEMORY, Device, has_gpu, on_cpu_because
from segwright_shared.models.files import DIGEST, INPUT, OUTPUT, served_digest

WORK_TIMEOUT_S = 600
MAX_MESSAGE_BYTES = 2**31 - 1  # gRPC's own limit.
CHANNEL = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # A new client then starts without the old backoff.
]

log = logging.getLogger(__name__)
_devices: dict[str, Device] = {}


class TritonRunner:
    """Loads its model on first use, and again when Triton has restarted."""

    def __init__(self, url: str, onnx: Path, classes: int) -> None:
        self.url, self.classes = url, classes
        self.name, self.digest = onnx.parents[1].name, served_digest(onnx)
        self.loaded = False
        self.guard = threading.Lock()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Out of memory, it makes room and tries again; then the caller takes smaller patches."""
        try:
            return self._infer(image)
        except InferenceServerException as error:
            is_full = OUT_OF_MEMORY.search(error.message())
        self.loaded = False
        _connection.cache_clear()
        try:
            if is_full:
                unload_others(_connection(self.url)[0], self.name)
            return self._infer(image)
        except InferenceServerException as error:
            if OUT_OF_MEMORY.search(error.message()):
                raise MemoryError from None
            # A model that loads, but then fails, may do better later.
            kind = UnavailableError if self.loaded else SegwrightError
            self.loaded = False
            check_server(self.url)
            raise kind(f"Triton cannot run {self.name}: {error.message()}") from None

    def check_loads(self) -> None:
        """Have Triton load the model, unless it serves it already."""
        self.loaded = False
        try:
            with _client(self.url) as client:
                self._load(client)
        except InferenceServerException as error:
            check_server(self.url)
            raise SegwrightError(f"Triton cannot load {self.name}: {error.message()}") from None

    def _infer(self, image: np.ndarray) -> np.ndarray:
        client, regions = _connection(self.url)
        self._load(client)
        shape = (self.classes, *image.shape[1:])
        size = math.prod(shape) * image.itemsize
        given = grpc.InferInput(INPUT, image.shape, "FP32")
        wanted = grpc.InferRequestedOutput(OUTPUT)
        with regions.borrow(image.nbytes + size) as region:
            if region:
                region.array(image.shape, 0)[...] = image
                given.set_shared_memory(region.name, image.nbytes)
                wanted.set_shared_memory(region.name, size, image.nbytes)
            elif max(image.nbytes, size) > MAX_MESSAGE_BYTES - 2**20:
                raise TooLargeError("A patch is over gRPC's 2 GiB. Give Triton shared memory.")
            else:
                given.set_data_from_numpy(image)
            answer = client.infer(
                self.name, [given], outputs=[wanted], client_timeout=WORK_TIMEOUT_S
            )
            if tuple(answer.get_output(OUTPUT).shape) != shape:
                raise SegwrightError(f"Triton's {self.name} gave logits of the wrong shape.")
            return region.array(shape, image.nbytes).copy() if region else answer.as_numpy(OUTPUT)

    def _load(self, client: grpc.InferenceServerClient) -> None:
        with self.guard:
            if not self.loaded and not self._is_served(client):
                client.load_model(self.name, client_timeout=WORK_TIMEOUT_S)
                if not self._is_served(client):
                    raise SegwrightError(
                        f"Triton's {self.name} is not this workspace's. Start Triton with the "
                        "workspace's models folder as its repository."
                    )
            self.loaded = True

    def _is_served(self, client: grpc.InferenceServerClient) -> bool:
        """A name is not enough: another workspace, or an earlier one, numbers its own versions."""
        if not client.is_model_ready(self.name, client_timeout=ASK_TIMEOUT_S):
            return False
        config = client.get_model_config(self.name, client_timeout=ASK_TIMEOUT_S).config
        _note_device(self.url, all(group.kind == group.KIND_GPU for group in config.instance_group))
        return config.parameters[DIGEST].string_value == self.digest


def check_server(url: str) -> str:
    """Raise unless Triton answers."""
    try:
        with _client(url) as client:
            return f"Triton {client.get_server_metadata(client_timeout=ASK_TIMEOUT_S).version}."
    except InferenceServerException:
        raise UnavailableError(
            f"Triton does not answer at {url}. Start it, or check that SEGWRIGHT_TRITON_URL "
            "names its gRPC port."
        ) from None


def triton_device(url: str) -> Device:
    """Where it put the model that this process last used. Without a usable GPU it takes the CPU."""
    return _devices.get(url, Device(is_gpu=False))


def _note_device(url: str, is_gpu: bool) -> None:
    if url in _devices and _devices[url].is_gpu == is_gpu:
        return
    _devices[url] = Device(is_gpu)
    if not is_gpu and has_gpu():
        _devices[url] = on_cpu_because("Triton", "it found none, and its log says why")
        log.warning("%s", _devices[url].fault)


def tidy(url: str, idle: IdleModels, current: Collection[str]) -> None:
    """Have Triton give back what nobody uses: models, and the regions of ended processes."""
    with suppress(InferenceServerException), _client(url) as client:
        idle.unload(client, current)
        release_orphans(client)


@cache
def _connection(url: str) -> tuple[grpc.InferenceServerClient, Regions]:
    client = _client(url)
    return client, Regions(client)


def _client(url: str) -> grpc.InferenceServerClient:
    return grpc.InferenceServerClient(url.rpartition("://")[2].rstrip("/"), channel_args=CHANNEL)


atexit.register(_connection.cache_clear)  # A client that outlives gRPC's modules fails to close.
