"""Triton keeps a model, and the most memory that it ever took, until it is told to unload it.

Its option to shrink that memory after each call names a device, so no one configuration could
serve a CPU and several GPUs. Whoever needs an unloaded model loads it again.
"""

import time
from collections.abc import Collection

from tritonclient.grpc import InferenceServerClient

ASK_TIMEOUT_S = 3
SUPERSEDED_IDLE_S = 5.0
CURRENT_IDLE_S = 300.0


class IdleModels:
    """Tells idle models by their counts of calls, so the machines' clocks need not agree."""

    def __init__(self) -> None:
        self.calls: dict[str, tuple[int, float]] = {}

    def unload(self, client: InferenceServerClient, current: Collection[str]) -> None:
        """`current` are the Triton models that names point at. They stay until they have grown."""
        now, before, self.calls = time.monotonic(), self.calls, {}
        for model in client.get_inference_statistics(client_timeout=ASK_TIMEOUT_S).model_stats:
            count = model.inference_stats.success.count + model.inference_stats.fail.count
            last_count, since = before.get(model.name, (None, now))
            since = since if count == last_count else now
            self.calls[model.name] = count, since
            if model.name not in current:
                is_idle = now - since >= SUPERSEDED_IDLE_S
            else:
                is_idle = count > 0 and now - since >= CURRENT_IDLE_S
            if is_idle:
                client.unload_model(model.name, client_timeout=ASK_TIMEOUT_S)


def unload_others(client: InferenceServerClient, name: str) -> None:
    """Make room for `name`. Calls under way still end, and the memory is free on return."""
    deadline = time.monotonic() + ASK_TIMEOUT_S
    while time.monotonic() < deadline:
        index = client.get_model_repository_index(client_timeout=ASK_TIMEOUT_S).models
        others = [m for m in index if m.name != name and m.state in ("READY", "UNLOADING")]
        if not others:
            return
        for model in others:
            if model.state == "READY":
                client.unload_model(model.name, client_timeout=ASK_TIMEOUT_S)
        time.sleep(0.05)
