"""nnU-Net 2D, planned on ACDC by its own planner. Its weights are random: only time is compared."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image

DATASET = "Dataset001_ACDC"
BIN = Path(sys.executable).parent


def plan(acdc, folder):
    """Plan and preprocess, leave a model to predict with, and return the seconds that took."""
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(folder / name)
    raw = folder / "raw" / DATASET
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
    started = time.perf_counter()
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
    seconds = time.perf_counter() - started
    _write_model(folder)
    return seconds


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
    """A warm predictor without mirroring, from one file to another."""
    import torch
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    model = nnUNetPredictor(
        use_mirroring=False,
        perform_everything_on_device=False,
        device=torch.device("cpu"),
        allow_tqdm=False,
    )
    model.initialize_from_trained_model_folder(str(_model_folder()), use_folds=(0,))

    def predict(image, out):
        voxels, properties = SimpleITKIO().read_images([str(image)])
        SimpleITKIO().write_seg(
            model.predict_single_npy_array(voxels, properties), str(out), properties
        )

    return predict


def _model_folder():
    return Path(os.environ["nnUNet_results"], DATASET, "nnUNetTrainer__nnUNetPlans__2d")  # noqa: SIM112


def _write_model(folder):
    import torch
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    model, planned = _model_folder(), folder / "preprocessed" / DATASET
    (model / "fold_0").mkdir(parents=True)
    shutil.copy(planned / "nnUNetPlans.json", model / "plans.json")
    shutil.copy(planned / "dataset.json", model)
    spec = json.loads((model / "plans.json").read_text())["configurations"]["2d"]["architecture"]
    network = get_network_from_plans(
        spec["network_class_name"], spec["arch_kwargs"], spec["_kw_requires_import"], 1, 4
    )
    checkpoint = {
        "network_weights": network.state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "2d"},
        "inference_allowed_mirroring_axes": (0, 1),
    }
    torch.save(checkpoint, model / "fold_0" / "checkpoint_final.pth")
