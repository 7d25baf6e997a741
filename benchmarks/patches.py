"""The patch engine beside MONAI's sliding_window_inference, with the same network and overlap."""

import argparse
import time

import numpy as np

from benchmarks.measure import alone, peak_mb
from segwright.cli.printing import show_table
from segwright_shared.models.inference_config import Patching
from tests.support.patches import predict

WINDOW, OVERLAP, CLASSES = 128, 32, 4


def ours():
    patching = Patching(window=(WINDOW,) * 3, overlap=(OVERLAP,) * 3)
    return lambda network, image: predict(network, image, patching, (16, 16, 16))


def monai():
    import torch
    from monai.inferers import sliding_window_inference

    def run(network, image):
        def predictor(batch):
            return torch.from_numpy(network(batch[0].numpy()))[None]

        with torch.inference_mode():
            batch, overlap = torch.from_numpy(image)[None], OVERLAP / WINDOW
            blended = sliding_window_inference(batch, WINDOW, 1, predictor, overlap, "gaussian")
        return blended[0].numpy()

    return run


def measure(load, shape):
    engine, inside = load(), []
    gains = np.arange(1, CLASSES + 1, dtype=np.float32)[:, None, None, None]

    def network(patch):
        started = time.perf_counter()
        logits = gains * patch
        inside.append((time.perf_counter() - started, patch.size))
        return logits

    image = np.random.default_rng(0).random((1, *shape), np.float32)
    before_mb, started = peak_mb(), time.perf_counter()
    logits = engine(network, image)
    network_s, voxels = np.sum(inside, axis=0)
    outside_s = time.perf_counter() - started - network_s
    extra_mb = peak_mb() - before_mb - logits.nbytes / 2**20
    np.testing.assert_allclose(logits[:, ::37], gains * image[:, ::37], atol=1e-4)
    return voxels / image.size, outside_s, extra_mb, peak_mb()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=(300, 512, 512))
    shape = parser.parse_args().shape
    print(f"{shape} voxels, {CLASSES} classes, window {WINDOW}, overlap {OVERLAP}; best of 3")
    mine, theirs = (
        np.min([alone(measure, load, shape) for _ in range(3)], axis=0) for load in (ours, monai)
    )
    names = (
        "voxels run, over the volume's",
        "seconds outside the network",
        "MB beyond input and output",
        "peak MB of the process",
    )
    rows = zip(names, mine.round(2), theirs.round(2), (mine / theirs).round(2), strict=True)
    show_table(("", "Segwright", "MONAI", "ratio"), rows)


if __name__ == "__main__":
    main()
