"""What a user does in the console, and what is then on the screen."""

import gzip
import io

import nibabel
import numpy as np
from PIL import Image

from tests.support.programs import eventually

HEART_LABELS = ("right_ventricle", "myocardium", "left_ventricle")


def as_file(content, name="scan.nii.gz"):
    if isinstance(content, nibabel.Nifti1Image):
        content = gzip.compress(content.to_bytes(), 1)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def upload(page, model, files):
    page.locator("input[type=file][multiple]").first.set_input_files(files)
    page.get_by_label("Model").first.select_option(model)
    page.get_by_role("button", name="Segment").click()


def shown_job(page):
    """The API's route for the job on show, once its viewer has drawn."""
    page.locator(".slider .value", has_text=" of ").first.wait_for()
    return "/v1" + page.url.partition("#")[2]


def finished_job(gateway, model, *files, **query):
    """Its route, once the API has run it. `files` are as `as_file` makes them."""
    form = [("file", (file["name"], file["buffer"])) for file in files]
    answer = gateway.request("POST", f"/v1/models/{model}/jobs", files=form, params=query)
    job = answer.headers["Location"]
    eventually(lambda: gateway.request("GET", job).json()["finished"])
    return job


def open_job(page, gateway, job):
    page.goto(f"{gateway.url}/#{job.removeprefix('/v1')}")
    shown_job(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def screen(page):
    """The viewer's pixels, as (rows, columns, RGB)."""
    page.evaluate("new Promise(requestAnimationFrame)")
    picture = Image.open(io.BytesIO(page.locator(".screen canvas").screenshot()))
    return np.asarray(picture.convert("RGB"), int)


def coloured(pixels):
    return np.ptp(pixels, axis=2) > 35


def beating_heart(phases=12):
    """A cine in which brightness rises with the labels of `HEART_LABELS`."""
    x, y, z, t = np.meshgrid(*map(np.arange, (56, 48, 9, phases)), indexing="ij", sparse=True)
    beat = 0.85 + 0.15 * np.cos(2 * np.pi * t / phases)
    radius = 8 * beat * np.sqrt(1 - ((z - 3) / 5.2) ** 2)
    left, right = np.hypot(x - 22, y - 24), np.hypot(x - 25 - radius, y - 24)
    labels = np.select([left < radius, left < radius + 3, right < radius], [3, 2, 1])
    # A checked background keeps each phase's mean and deviation steady.
    image = np.where(labels, 100 + 50 * labels, 100 * ((x + y) % 2))
    return nibabel.Nifti1Image(image.astype(np.int16), np.diag([3, 3, 10, 1]))
