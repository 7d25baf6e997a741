"""nnU-Net, as its own planner sets it up. Its weights are random: only time is compared."""

import json
import math
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.measure import seconds
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image

DATASET = "Dataset001_Scans"
BIN = Path(sys.executable).parent


def plan(acdc, folder):
    """Plan 2D on ACDC, and leave a model to predict with."""
    raw = _work_in(folder)
    masks = sorted(acdc.glob("*/*_gt.nii.gz"))
    for mask in masks:
        case = mask.name.removesuffix("_gt.nii.gz")
        copy(mask.with_name(f"{case}.nii.gz"), raw / "imagesTr" / f"{case}_0000.nii.gz")
        copy(mask, raw / "labelsTr" / f"{case}.nii.gz")
    description = {
        "channel_names": {"0": "cine"},
        "labels": {"background": 0, "RV": 1, "MYO": 2, "LV": 3},
        "numTraining": len(masks),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description))
    command = [
        BIN / "nnUNetv2_plan_and_preprocess",
        "-d",
        "1",
        "-c",
        "2d",
        "-np",
        "2",
        "-npfp",
        "2",
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _write_model(folder, "2d")


def copy(source, target):
    """With a header in which sform and spacing agree, as nnU-Net's reader needs."""
    volume = read_image(source)
    write_nifti(Volume(volume.data, volume.affine), target)


def command(inputs, out):
    """The command line at its fastest, on a folder of NAME_0000.nii.gz."""
    fastest = ["--disable_tta", "-npp", "0", "-nps", "0", "-device", "cpu"]
    return [
        BIN / "nnUNetv2_predict",
        "-i",
        inputs,
        "-o",
        out,
        "-d",
        "1",
        "-c",
        "2d",
        "-f",
        "0",
        *fastest,
    ]


def predictor():
    """A warm 2D predictor without mirroring, from one file to another."""
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO

    model = _loaded("2d")

    def predict(image, out):
        voxels, properties = SimpleITKIO().read_images([str(image)])
        SimpleITKIO().write_seg(
            model.predict_single_npy_array(voxels, properties), str(out), properties
        )

    return predict


def seconds_in_3d(scans, folder):
    """For a median CT of a dataset in its layout, in `3d_fullres` without mirroring.

    Its sliding window is timed on one patch, and multiplied by the patches that it would take.
    Reading, resampling and writing are left out. Call this in a process of its own.
    """
    _work_in(folder).symlink_to(scans.resolve())
    import torch
    from nnunetv2.experiment_planning.plan_and_preprocess_api import plan_experiment_dataset
    from nnunetv2.inference.sliding_window_prediction import compute_steps_for_sliding_window

    _write_fingerprint(scans, folder / "preprocessed" / DATASET)
    with redirect_stdout(None):
        plan_experiment_dataset(1)
        _write_model(folder, "3d_fullres")
        model = _loaded("3d_fullres")
    planned = model.configuration_manager
    patch = torch.randn(1, *planned.patch_size)
    shape = np.maximum(planned.median_image_size_in_voxels, planned.patch_size).astype(int)
    steps = compute_steps_for_sliding_window(shape, planned.patch_size, model.tile_step_size)
    patch_s = seconds(lambda: model.predict_sliding_window_return_logits(patch), repeats=1)
    return patch_s * math.prod(map(len, steps))


def _work_in(folder):
    """Point nnU-Net at a folder, before it is imported. Returns where its raw dataset goes."""
    for name in ("raw", "preprocessed", "results"):
        (folder / name).mkdir(parents=True)
        os.environ[f"nnUNet_{name}"] = str(folder / name)
    return folder / "raw" / DATASET


def _write_fingerprint(scans, planned):
    """From the headers: nnU-Net crops nothing from a CT, and intensities do not change its plan."""
    images = [nibabel.load(path) for path in scans.glob("imagesTr/*")]
    fingerprint = {
        "spacings": [list(map(float, image.header.get_zooms()[::-1])) for image in images],
        "shapes_after_crop": [image.shape[::-1] for image in images],
        "median_relative_size_after_cropping": 1,
        "foreground_intensity_properties_per_channel": {},
    }
    planned.mkdir()
    (planned / "dataset_fingerprint.json").write_text(json.dumps(fingerprint))


def _loaded(configuration):
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    model = nnUNetPredictor(
        use_mirroring=False,
        perform_everything_on_device=False,
        device=torch.device("cpu"),
        allow_tqdm=False,
    )
    model.initialize_from_trained_model_folder(str(_model_folder(configuration)), use_folds=(0,))
    return model


def _model_folder(configuration):
    results = os.environ["nnUNet_results"]  # noqa: SIM112
    return Path(results, DATASET, f"nnUNetTrainer__nnUNetPlans__{configuration}")


def _write_model(folder, configuration):
    import torch
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    model, planned = _model_folder(configuration), folder / "preprocessed" / DATASET
    (model / "fold_0").mkdir(parents=True)
    plans = json.loads(shutil.copy(planned / "nnUNetPlans.json", model / "plans.json").read_text())
    labels = json.loads(Path(shutil.copy(planned / "dataset.json", model)).read_text())["labels"]
    spec = plans["configurations"][configuration]["architecture"]
    network = get_network_from_plans(
        spec["network_class_name"], spec["arch_kwargs"], spec["_kw_requires_import"], 1, len(labels)
    )
    checkpoint = {
        "network_weights": network.state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": configuration},
        "inference_allowed_mirroring_axes": (0, 1),
    }
    torch.save(checkpoint, model / "fold_0" / "checkpoint_final.pth")
