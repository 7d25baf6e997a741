"""The manual's commands, run as they are printed, with shorter budgets."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import segwright
from segwright.demo.phantoms import phantom, write_phantoms
from segwright_searcher.request import SearchRequest
from segwright_searcher.spec import spec_for
from segwright_shared.io.nifti import write_nifti
from segwright_shared.models.registry import ModelRegistry
from tests.support.programs import ROOT
from tests.support.training import add_phantoms

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith("segwright ") and line != "segwright serve"]


def run(script, folder, program="sh"):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command, environment = [program, "-c", script.replace("30m", "8s")], os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readmes_first_example_gives_an_ejection_fraction(data, tmp_path):
    shutil.copy(data / "dicom/cine/dicom.zip", tmp_path / "study.zip")
    assert "lv_ef_percent" in run(commands("README.md")[0], tmp_path)
    assert json.loads((tmp_path / "out/result.json").read_text())["warnings"] == []


def test_the_tutorials_config_is_taken(workspace, tmp_path):
    add_phantoms(workspace, tmp_path, patients=2)
    (config,) = map(yaml.safe_load, blocks("docs/tutorial.md", "yaml"))
    recipe = spec_for(
        SearchRequest(dataset="phantoms", name="x", config=config), workspace
    ).plan.recipe
    assert (recipe.learning_rate, any(recipe.augmentation.mirror)) == (0.003, False)


@pytest.mark.slow
def test_the_tutorial_runs(workspace, tmp_path):
    dataset = write_phantoms(tmp_path / "path/to/scans", 5)
    shutil.copytree(dataset / "imagesTr", tmp_path / "scans")
    shutil.copytree(dataset / "labelsTr", tmp_path / "labels")
    shutil.copy(min(dataset.glob("imagesTr/*")), tmp_path / "scan.nii.gz")
    for command in commands("docs/tutorial.md")[4:]:
        run(command, tmp_path)
    (script,) = blocks("docs/tutorial.md", "python")
    assert "(64, 64, 6)" in run(script, tmp_path, "python")
    assert ModelRegistry(workspace).versions("liver") == [1, 2, 3]


@pytest.mark.slow
def test_the_tutorial_takes_a_plain_folder_to_the_papers_figures(workspace, tmp_path):
    for seed in range(13):
        (image, mask), part = phantom(seed, 32, 4), "study" if seed < 10 else "test"
        write_nifti(image, tmp_path / part / f"images/p{seed}.nii.gz")
        write_nifti(mask, tmp_path / part / f"labels/p{seed}.nii.gz")
        if part == "test":
            write_nifti(
                replace(mask, data=np.roll(mask.data, 2, 0)), tmp_path / f"theirs/p{seed}.nii"
            )
    for command in commands("docs/tutorial.md")[:4]:
        run(command, tmp_path)
    card = ModelRegistry(workspace).get("study").card
    assert (card.training.networks, card.scores.patients) == (5, 10)
    assert (tmp_path / "results/results.csv").read_text().count('"done","study:1"') == 3
    report = json.loads((tmp_path / "paper/evaluation.json").read_text())
    compared = {(row["label"], row["metric"]): row for row in report["comparison"]}["mean", "dice"]
    assert compared["cases"] == 3 and compared["mean"] == report["dice"]
    assert len(list(tmp_path.glob("paper/bland-altman-*.svg"))) == 3


def test_an_exported_model_runs_without_segwright(data, tmp_path):
    (script,) = blocks("docs/sharing.md", "python")
    assert "import segwright" not in script
    segwright.export_model("cardiac", tmp_path / "model.onnx")
    shutil.copy(data / "acdc/patient001/patient001_frame01.nii.gz", tmp_path / "scan.nii.gz")
    run(script, tmp_path, "python")
    segwright.segment(tmp_path / "scan.nii.gz", "cardiac", out=tmp_path / "ours")
    assert segwright.evaluate(tmp_path / "mask.nii.gz", tmp_path / "ours")["dice"] > 0.95
