"""What a user of `segwright[cpu]` does first. `check-wheel` runs this in a new environment."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urljoin

import requests

import segwright
from segwright.demo.phantoms import write_phantoms


def run(*arguments):
    return subprocess.run(["segwright", *map(str, arguments)], capture_output=True, text=True)


def find_study(data):
    if (cine := data / "dicom" / "cine").is_dir():
        return cine
    print(f"No real cine in {data}: using a synthetic volume.")
    write_phantoms(Path("phantoms"), 2)
    return min(Path("phantoms").rglob("images*/*.nii.gz"))


def check_served(study, expected):
    command = ["segwright", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stderr if "#token=" in line).split()[-1]
            url, token = link.split("#token=")
            for page in (url, urljoin(url, "docs")):
                assets = re.findall(r'(?:src|href)="([^"#:]+)"', requests.get(page).text)
                assert assets, f"{page} loads nothing"
                for asset in assets:
                    requests.get(urljoin(page, asset)).raise_for_status()
            served = segwright.Client(url, token).segment(study, model="cardiac")
            assert served["volumes_ml"] == expected["volumes_ml"]
        finally:
            server.terminate()


assert find_spec("torch") is None
assert Path(segwright.__file__).is_relative_to(sys.prefix)
study = find_study(Path(sys.argv[1]))
segmented = run("segment", study, "--model", "cardiac", "--out", "out")
assert segmented.returncode == 0, segmented.stderr
result = json.loads(Path("out/result.json").read_text())
if study.name == "cine":
    assert 0 < result["cardiac"]["lv_ef_percent"] < 100
refused = run("search", "any", "--name", "any")
assert refused.returncode == 2 and "[train]" in refused.stderr, refused.stderr
check_served(study, result)
print("The wheel segments and serves without torch.")
