"""Accepted and corrected results, kept as a dataset that their model can be fine-tuned on."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from segwright_gateway.jobs.revisions import digest
from segwright_gateway.jobs.store import Job, JobStore
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.datasets.register import add_raw_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.models.card import ModelCard

ORIGIN = (
    "Its dataset's masks are model-labelled, and were then accepted or corrected in review. "
    "Scores on them favour the model that drew them."
)


def keep_as_dataset(jobs: JobStore, reviewed: Sequence[Job], name: str, scratch: Path) -> Dataset:
    """Of a cine, only the checked phases become cases. A scan's latest review stands for it."""
    if not reviewed:
        raise InputError("No result has been accepted or corrected yet.")
    if unapproved := [job.id for job in reviewed if not job.review.is_approved]:
        raise InputError(f"Job {unapproved[0]} has not been accepted or corrected.")
    card, *others = {job.model: jobs.card(job.id) for job in reviewed}.values()
    for other in others:
        if _meaning(other) != _meaning(card):
            raise InputError(
                f"{card.reference} and {other.reference} have other labels or channels, so their "
                "results cannot be one dataset. Choose one of them."
            )
    cases: dict[str, RawCase] = {}
    for job in sorted(reviewed, key=lambda job: job.review.at or job.created):
        cases |= dict(_cases(jobs, job, scratch))
    if not cases:
        raise InputError("No phase of these cines has been checked.")
    channels, labels = card.method.preprocessing.channels, card.method.labels
    raw = RawDataset("reviewed results", [*channels], [*labels], [*cases.values()], terms=ORIGIN)
    return add_raw_dataset(DatasetRegistry(jobs.workspace), name, raw, "The reviewed results")


def _meaning(card: ModelCard) -> object:
    labels, channels = card.method.labels, card.method.preprocessing.channels
    return [(label.value, label.name) for label in labels], [each.shows for each in channels]


def _cases(jobs: JobStore, job: Job, scratch: Path) -> Iterator[tuple[str, RawCase]]:
    """Each with a digest of its image. A card lists its cases, so they are named by job alone."""
    study = jobs.study(job.id)
    mask = onto_grid(jobs.mask(job.id), study.channels[0], nearest=True)
    for phase in job.review.checked if mask.is_cine else [0]:
        id = f"{job.id}-phase{phase:02}" if mask.is_cine else job.id
        images, labels = np.stack([x.phases[phase] for x in study.channels]), mask.phases[phase]
        if labels.any() or not mask.is_cine:  # An empty phase was not drawn.
            np.savez(path := scratch / f"{id}.npz", images=images, mask=labels, affine=mask.affine)
            case = RawCase(id, _patient(study) or job.id, partial(_read, path), undrawn=())
            yield hashlib.sha256(images.tobytes()).hexdigest(), case


def _patient(study: Study) -> str | None:
    """So that one patient's studies are never both trained and scored on."""
    stack = getattr(study.tilted or study.channels[0], "stack", None)
    return digest(patient) if stack and any(patient := stack.series[0].patient) else None


def _read(path: Path) -> tuple[list[Volume], Volume]:
    with np.load(path) as stored:
        affine = stored["affine"]
        return [Volume(image, affine) for image in stored["images"]], Volume(stored["mask"], affine)
