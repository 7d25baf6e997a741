"""Many studies in one command."""

import csv
import json
import os
import re
from pathlib import Path

import pytest
from pydicom.uid import generate_uid

import segwright
from segwright.cohort import segmenters
from segwright.cohort.finding import StudyFinder, named
from segwright.demo.phantoms import phantom
from segwright_shared.channels import Channel
from segwright_shared.io.nifti import write_nifti
from tests.support.dicom import save, series, voxels
from tests.support.files import save_with_itk
from tests.support.models import publish_threshold_model
from tests.support.programs import command

FLAIR, T1 = Channel(name="FLAIR", contrast="FLAIR"), Channel(name="T1", contrast="T1")
ANY, CINE = Channel(name="MR"), Channel(name="cine", contrast="cine")


@pytest.fixture
def scans(workspace, tmp_path, monkeypatch):
    publish_threshold_model(workspace)
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["north/scan", "south/scan", "south/=1+1 <b>"]):
        write_nifti(phantom(seed, 32, 4)[0], Path(f"scans/{name}.nii.gz"))
    return Path("scans")


def table(folder="out"):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return {row["study"]: row for row in csv.DictReader(file)}


def found(folder, channels):
    """Each study's name, with its paths within the folder."""
    studies = named(StudyFinder(channels).find([folder]), taken=["results.csv"])
    return {
        name: " ".join(sorted(os.path.relpath(path, folder) for path in study.paths))
        for name, study in studies.items()
    }


def test_a_folder_of_studies_ends_as_a_table_and_a_page(scans):
    (scans / "bad.nii.gz").write_bytes((scans / "north/scan.nii.gz").read_bytes()[:500])
    image, mask = phantom(0, 32, 4)
    write_nifti(mask, scans / "north/scan_gt.nii.gz")
    image.data[:] = 7
    image.data[:4] = 0
    write_nifti(image, scans / "with-nothing.nii.gz")
    done = command("segment", scans, "--each", "--model", "bright", "--out", "out", status=2)
    assert "bad.nii.gz" in done.stderr and "scan_gt" in done.stderr and "5/5" in done.stderr

    rows = table()
    assert list(rows["bad"])[:6] == ["study", "status", "model", "review", "warnings", "bright_ml"]
    assert {name: (row["status"], row["review"]) for name, row in rows.items()} == {
        "bad": ("refused", ""),
        "north/scan": ("done", "false"),
        "south/scan": ("done", "false"),
        "'=1+1 <b>": ("done", "false"),
        "with-nothing": ("done", "true"),
    }
    alone = segwright.segment(scans / "south/scan.nii.gz", "bright").result
    assert float(rows["south/scan"]["bright_ml"]) == alone.volumes_ml["bright"]
    page = Path("out/review.html").read_text()
    names = re.findall(r"<figcaption>\s*<b>(.*?)</b>", page)
    assert names[0] == "with-nothing" and "=1+1 &lt;b&gt;" in names
    assert page.count("data:image/jpeg") == 4


def test_a_run_resumes_and_does_again_only_what_has_changed(scans, workspace):
    def redone(model="bright", **options):
        cohort = segwright.segment_each(scans, model, scans / "out", **options)
        return len(cohort.studies) - cohort.resumed

    assert (redone(), redone()) == (3, 0)
    write_nifti(phantom(9, 32, 4)[0], scans / "north/scan.nii.gz")
    (scans / "out/south/scan/mask.nii.gz").unlink()
    assert (redone(), redone(formats=["nifti", "probabilities"])) == (2, 3)
    publish_threshold_model(workspace, thresholds=[2])
    assert redone(formats=["json"]) == 3
    assert {row["model"] for row in table(scans / "out").values()} == {"bright:2"}
    assert not list((scans / "out").rglob("*.nii.gz"))


def test_a_header_and_its_voxels_are_one_study(scans):
    header = save_with_itk(phantom(0, 32, 4)[0], Path("pairs/a.mhd"))
    for given in ("pairs", sorted(Path("pairs").iterdir())):
        cohort = segwright.segment_each(given, "bright", "out")
        assert ([row["status"] for row in cohort.rows], cohort.left_out) == (["done"], [])
    header.with_suffix(".raw").touch()
    assert segwright.segment_each(header, "bright", "out").resumed == 0


def test_a_correction_outlives_the_next_run(scans):
    segwright.segment_each(scans, "bright", "out")
    mask = phantom(0, 32, 4)[1]
    mask.data[mask.data > 1] = 0
    write_nifti(mask, path := Path("out/north/scan/mask.nii.gz"))
    result = segwright.measure(path, model="bright", out=path.parent)
    segwright.segment_each(scans, "bright", "out")
    row = table()["north/scan"]
    assert (row["mask_source"], float(row["bright_ml"])) == ("user", result.volumes_ml["bright"])


def test_what_is_refused_or_renamed_leaves_nothing_stale(scans):
    segwright.segment_each([scans / "north/scan.nii.gz"], "bright", "out")
    segwright.segment(scans / "north/scan.nii.gz", "bright", out="out/other")
    assert segwright.segment_each(scans, "bright", "out").others == ["other (bright:1)"]
    Path("out/north/scan/notes.txt").touch()
    (scans / "north/scan.nii.gz").write_text("no longer a scan")
    segwright.segment_each(scans, "bright", "out")
    assert [path.name for path in Path("out/north/scan").iterdir()] == ["notes.txt"]
    assert not Path("out/scan").exists()
    assert table()["north/scan"]["bright_ml"] == ""


def test_a_failure_stops_no_other_and_an_interruption_leaves_no_older_model(
    scans, workspace, monkeypatch
):
    segwright.segment_each(scans, "bright", "out")
    publish_threshold_model(workspace)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segwright.segment_each(scans, "bright", "out", watch=interrupt)
    assert not list(Path("out").rglob("result.json"))
    assert {row["status"] for row in table().values()} == {"failed"}

    segment = segmenters.segment_files

    def unlucky(inputs, *more, **options):
        if "north" in str(inputs[0].path):
            raise MemoryError
        return segment(inputs, *more, **options)

    monkeypatch.setattr(segmenters, "segment_files", unlucky)
    rows = segwright.segment_each(scans, "bright", "out").rows
    assert [row["status"] for row in rows] == ["failed", "done", "done"]
    assert "memory" in rows[0]["warnings"]


def test_json_gives_the_results_by_name_and_a_second_model_is_refused(scans):
    words = ["segment", *scans.glob("*/scan.nii.gz"), "--each", "--out", "out", "--model", "bright"]
    assert set(json.loads(command(*words, "--json").stdout)) == {"north/scan", "south/scan"}
    assert "--model is given 2 times" in command(*words, "--model", "cardiac", status=2).stderr


@pytest.mark.parametrize(
    ("channels", "files", "studies"),
    [
        ([ANY], "c_0000.nii c_0001.nii", {"c_0000": "c_0000.nii", "c_0001": "c_0001.nii"}),
        ([ANY], "a.nii a.zip", {"a.nii": "a.nii", "a.zip": "a.zip"}),
        ([ANY], "a/b/x.nii c/B/X.nii", {"a/b/x": "a/b/x.nii", "c/B/X": "c/B/X.nii"}),
        ([ANY], "x/a.nii x/b.nii labelsTr/a.nii", {"a": "x/a.nii", "b": "x/b.nii"}),
        ([ANY], "results.csv.nii a.nii", {"in/results.csv": "results.csv.nii", "a": "a.nii"}),
        ([ANY], "...nii a.nii", {"...nii": "...nii", "a": "a.nii"}),
        ([FLAIR], "a_flair.nii a_t1.nii b.nii", {"a_flair": "a_flair.nii", "b": "b.nii"}),
        ([FLAIR, T1], "FLAIR.nii T1.nii", {"in": "FLAIR.nii T1.nii"}),
        ([FLAIR, T1], "a_0000.nii a_0001.nii b.nii", {"a": "a_0000.nii a_0001.nii", "b": "b.nii"}),
        (
            [FLAIR, T1],
            "p/pre/FLAIR.nii p/pre/T1.nii p/wmh.nii q/q-t1n.nii q/q-t2f.nii q/q-t2w.nii",
            {"pre": "p/pre/FLAIR.nii p/pre/T1.nii", "q": "q/q-t1n.nii q/q-t2f.nii"},
        ),
        (
            [CINE],
            "p/ED.nii p/ES.nii q/a.nii q/b.nii",
            {"p": "p/ED.nii p/ES.nii", "a": "q/a.nii", "b": "q/b.nii"},
        ),
    ],
)  # fmt: skip
def test_image_files_make_studies_by_their_names(tmp_path, channels, files, studies):
    for file in files.split():
        (tmp_path / "in" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / file).touch()
    assert found(tmp_path / "in", channels) == studies


def test_dicom_makes_studies_by_its_headers(tmp_path):
    def scan(patient, study=None, **more):
        images = series(voxels(4, 4, 2), **more)
        for image in images:
            image.PatientID, image.StudyInstanceUID = patient, study or patient.replace("p", "1.")
        return images

    folders = {
        "one/a": scan("p1"),
        "one/b": scan("p1"),
        "two/first": scan("p2"),
        "two/again": scan("p2", generate_uid()),
        "three/flair": scan("p3", generate_uid(), SeriesDescription="FLAIR"),
        "three/t1": scan("p3", generate_uid(), SeriesDescription="T1"),
        "copy": (four := scan("p4")),
        "four": four,
        "five-a": scan("p5"),
        "five-b": scan("p5"),
        "flat": scan("p6") + scan("p7"),
    }
    for name, images in folders.items():
        save(images, tmp_path / "in" / name)
    studies = found(tmp_path / "in", [ANY])
    flat = [paths for name, paths in studies.items() if name.startswith("IM")]
    assert [len(paths.split()) for paths in flat] == [2, 2]
    assert set(studies.values()) - set(flat) == {
        *("one", "two/first", "two/again", "three", "copy", "four", "five-a five-b")
    }
    assert found(tmp_path / "in/one", [ANY]) == {"one": "."}
