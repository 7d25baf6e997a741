"""The layout of the source, and the tables that new kinds are added to."""

import inspect
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pkgutil import resolve_name

import pytest
from pydantic import ValidationError

import segwright
from segwright_inference.outputs.formats import FORMATS
from segwright_searcher.planning.dense import starting_network
from segwright_searcher.planning.planner import Planner
from segwright_shared.datasets.layouts.table import LAYOUTS
from segwright_shared.models.architecture import Architecture
from segwright_shared.models.dense import Layer
from segwright_shared.models.families import FAMILIES
from segwright_shared.models.inference_config import Crf
from segwright_shared.models.mdgru import GruLayer
from segwright_trainer.networks.network import Network
from tests.support.programs import ROOT

MOST_MODULES = 14


def test_no_folder_of_source_is_crowded():
    modules = [*ROOT.glob("*/segwright_*/**/*.py"), *ROOT.glob("segwright/**/*.py")]
    folder, count = Counter(module.parent for module in modules).most_common(1)[0]
    assert count <= MOST_MODULES, folder


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_family_names_three_whole_classes(kind):
    *_, architecture, planner, network = FAMILIES[kind]
    for name, base in ((architecture, Architecture), (planner, Planner), (network, Network)):
        assert issubclass(resolve_name(name), base) and not inspect.isabstract(resolve_name(name))
    assert resolve_name(architecture).model_fields["kind"].default == kind


def test_each_output_has_its_writer_and_stands_below_what_it_requires():
    for place, row in enumerate(FORMATS.values()):
        assert not row.writer or callable(resolve_name(f"segwright_inference.outputs.{row.writer}"))
        assert set(row.requires) <= set(list(FORMATS)[:place])


def test_each_layout_has_its_function():
    for name in LAYOUTS:
        assert callable(import_module(f"segwright_shared.datasets.layouts.{name}").find_dataset)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Crf().replace(sigma=3),
        lambda: Crf().replace(sigma_mm=-1),
        lambda: Layer(filters=8, kernel=(3, 4)),
        lambda: GruLayer(channels=8, kernel=2),
        lambda: starting_network(2, 3).replace(head_kernel=(1, 1, 1)),
        lambda: starting_network(2, 3).replace(poolings=["max"] * 3),
    ],
)
def test_a_record_cannot_be_made_invalid(make):
    with pytest.raises(ValidationError):
        make()


@pytest.mark.parametrize("function", [segwright.search, segwright.train, segwright.segment])
def test_the_api_names_its_parameters(function):
    kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
    assert inspect.Parameter.VAR_KEYWORD not in kinds


HOST = """
import logging, sys, warnings
import pydicom, segwright
logging.basicConfig()
segwright.segment(sys.argv[1], model="cardiac", out=sys.argv[2], formats=["sr"])
print("Segwright is done", file=sys.stderr)
pydicom.uid.UID("not valid")
"""


def test_pydicom_is_quiet_only_while_we_use_it(data, tmp_path):
    command = [sys.executable, "-c", HOST, data / "dicom/cine/dicom.zip", tmp_path]
    ours, _, hosts = subprocess.run(command, capture_output=True, text=True).stderr.partition(
        "Segwright is done"
    )
    assert not ours
    assert "UserWarning: Invalid value" in hosts and "WARNING:pydicom" in hosts
