"""The MD-GRU beside a plain fp32 step-by-step version, which stands for the authors' code.

On a CPU the paper's network is timed on a small block and scaled by voxels, as each row says.
"""

import argparse
import itertools
import math
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import alone, peak_mb, seconds
from segwright.cli.printing import show_table
from segwright_inference.prediction.tiling import plan
from segwright_inference.runtimes.onnx_runtime import CUDA, onnx_runner, onnx_session
from segwright_searcher.planning.dense import starting_network
from segwright_searcher.planning.mdgru import MD_GRU, around_lowest_level
from segwright_shared.models.inference_config import Patching
from segwright_trainer.networks.mdgru.network import MdGruNetwork
from segwright_trainer.networks.mdgru.onnx_graph import mdgru_graph
from tests.support.patches import predict
from tests.support.plain_mdgru import plain_forward

BRAIN, TRAINING_BLOCK, CHANNELS = (48, 240, 240), (64, 64, 64), 4


def timed(run, device, graphed=False):
    if device == "cpu":
        return seconds(run, repeats=1, warm_up=False)
    if graphed:
        with torch.cuda.stream(torch.cuda.Stream()):
            run()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            run()
        run = graph.replay
    return seconds(lambda: (run(), torch.cuda.synchronize()))


def in_torch(shape, device, plain, training=False):
    """One pass of the paper's network. On a GPU ours is in half precision, in a CUDA graph."""
    network = MdGruNetwork(MD_GRU, CHANNELS, 3).to(device)
    image = torch.randn(1, CHANNELS, *shape, device=device)
    fast = device == "cuda" and not plain
    dtype = torch.bfloat16 if training else torch.float16

    def run():
        with torch.set_grad_enabled(training), torch.autocast(device, dtype, fast, False):
            logits = plain_forward(network, image) if plain else network(image)
        if training:
            logits.float().square().mean().backward()

    return timed(run, device, graphed=fast)


def serve(path, shape, device):
    if (CUDA in onnx_session(path).get_providers()) != (device == "cuda"):
        raise SystemExit(f"This build of ONNX Runtime would not run on {device}.")
    network, whole = onnx_runner(path), Patching(window=shape, overlap=(0, 0, 0))
    image = np.random.default_rng(0).standard_normal((CHANNELS, *shape), np.float32)
    repeats, warm_up = (5, True) if device == "cuda" else (1, False)
    return seconds(lambda: predict(network, image, whole, (1, 1, 1)), repeats, warm_up), peak_mb()


def in_onnx(spec, shape, device):
    """Seconds and peak MB through the patch engine, as a request is served."""
    with tempfile.TemporaryDirectory() as folder:
        graph = mdgru_graph(MdGruNetwork(spec, CHANNELS, 3), half=device == "cuda")
        (path := Path(folder, "model.onnx")).write_bytes(graph.SerializeToString())
        return alone(serve, path, shape, device)


def row(task, runtime, ours_s, plain_s):
    return task, runtime, f"{ours_s:.3f}", f"{plain_s:.3f}", f"{plain_s / ours_s:.2f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--side", type=int, default=96, help="of the block timed on a CPU")
    arguments = parser.parse_args()
    device, side, on_cpu = arguments.device, arguments.side, arguments.device == "cpu"
    scaled = ", scaled by voxels" * on_cpu
    block = (side // 2, side, side) if on_cpu else BRAIN
    in_torch((2, 8, 8), device, plain=True)  # Starts the threads.
    plain_s, torch_s = (in_torch(block, device, plain) for plain in (True, False))
    onnx_s, _ = in_onnx(MD_GRU, block, device)

    tiles = plan(BRAIN, Patching(window=BRAIN, overlap=(0, 0, 0), paper_rule=True), (1, 1, 1))
    patches = [[tile.size for tile in patch] for patch in itertools.product(*tiles)]
    blocks = math.prod(patches[0]) / math.prod(block)
    tiled_s = len(patches) * (plain_s * blocks if on_cpu else in_torch(patches[0], device, True))
    brain_s = np.array([torch_s, onnx_s]) * math.prod(BRAIN) / math.prod(block)

    sample = (side // 2,) * 3 if on_cpu else TRAINING_BLOCK
    step_s = np.array([in_torch(sample, device, plain, training=True) for plain in (False, True)])
    step_s *= math.prod(TRAINING_BLOCK) / math.prod(sample)
    brain = f"a brain in one pass, against {len(patches)} patches{scaled}"
    rows = [
        row(f"forward, {block}", "torch", torch_s, plain_s),
        row(f"forward, {block}", "ONNX Runtime", onnx_s, plain_s),
        row(brain, "torch", brain_s[0], tiled_s),
        row(brain, "ONNX Runtime", brain_s[1], tiled_s),
        row(f"forward and backward, {TRAINING_BLOCK}{scaled}", "torch", *step_s),
    ]
    show_table((f"The paper's network on {device}", "ours in", "ours s", "plain s", "speed"), rows)
    default_s, mb = in_onnx(around_lowest_level(starting_network(2, 5)), BRAIN, device)
    print(f"The default network, {BRAIN}, ONNX Runtime: {default_s:.2f} s, {mb:.0f} MB with torch")


if __name__ == "__main__":
    main()
