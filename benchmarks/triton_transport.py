"""The share of a request spent moving tensors to and from a real Triton, with and without sharing.

Transport is the time in calls to the network, less the time that Triton says the model ran.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from tritonclient.grpc import InferenceServerClient

import segwright
from segwright.cli.printing import show_table
from segwright_inference.runtimes import triton, triton_memory
from tests.support.stack import Stack


def model_seconds(client):
    stats = client.get_inference_statistics().model_stats
    return sum(model.inference_stats.compute_infer.ns for model in stats) / 1e9


def measure(client, study, model):
    before_s, started = model_seconds(client), time.perf_counter()
    calls_s = segwright.segment(study, model=model).result.seconds["network"]
    whole_s = time.perf_counter() - started
    return whole_s, calls_s - (model_seconds(client) - before_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
    parser.add_argument("study", nargs="?", default=data / "dicom" / "cine")
    study, rows = parser.parse_args().study, []
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack:
        stack.up("triton")
        os.environ.update(SEGWRIGHT_HOME=str(stack.home), SEGWRIGHT_TRITON_URL=stack.triton_url)
        client = InferenceServerClient(stack.triton_url)
        for way, shared in [("shared memory", triton_memory.SHARED), ("gRPC", Path(folder, "no"))]:
            triton_memory.SHARED = shared
            triton._connection.cache_clear()
            _, *runs = (measure(client, study, "cardiac") for _ in range(4))
            whole_s, moving_s = map(statistics.median, zip(*runs, strict=True))
            rows.append((way, f"{whole_s:.3f}", f"{moving_s:.3f}", f"{moving_s / whole_s:.1%}"))
        client.close()
    show_table(("Tensors go by", "Request, s", "Transport, s", "Share"), rows)


if __name__ == "__main__":
    main()
