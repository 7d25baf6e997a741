"""A study that has gone quiet becomes a job, by the first rule that matches it."""

from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from segwright_gateway import audit
from segwright_gateway.jobs.index import JobRecord
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.inbox import Inbox, digest
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import PacsSettings, Rule
from segwright_inference.outputs.formats import usual_formats
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, NotFoundError, SegwrightError
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.frames import Series
from segwright_shared.io.members import Members
from segwright_shared.queue.work import Work
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import JOB, PACS_IMAGES, Workspace

NO_MODEL = "none"


def dispatch_quiet_studies(workspace: Workspace, settings: PacsSettings) -> None:
    """While the queue of jobs is full, studies wait in the inbox."""
    inbox, jobs = Inbox(workspace), JobStore(workspace)
    for study in inbox.quiet(settings.quiet_s):
        if len(jobs.unfinished()) >= Settings().max_queued_jobs:
            return
        with inbox.taking(study) as arrival:
            _dispatch(jobs, study / PACS_IMAGES, arrival.sender, settings)


def _dispatch(jobs: JobStore, images: Path, sender: str, settings: PacsSettings) -> None:
    """The same images give the same job; only one that failed is started afresh."""
    id = digest(images.parent.name, sorted(path.name for path in images.iterdir()))
    with suppress(NotFoundError):
        if jobs.get(id).status in ("failed", "cancelled"):
            jobs.delete(id)
    try:
        rule = _rule_for(images, sender, settings)
        request = SegmentationRequest(
            model=rule.model, formats=(*rule.formats, *usual_formats(is_dicom=False))
        )
        model = jobs.create(images, request, sender, "pacs", id).model
    except SegwrightError as error:
        model = NO_MODEL
        _record_refusal(jobs, id, sender, str(error))
    else:
        Outbox(jobs.workspace).expect(id, rule.send_to)
    audit.record(jobs.workspace, sender, "PACS study", job=id, model=model)


def _rule_for(images: Path, sender: str, settings: PacsSettings) -> Rule:
    with ExitStack() as archives:
        catalogue = Contents.of([images], Members(archives)).dicom
    for rule in settings.rules:
        if catalogue and any(_matches(rule, series, sender) for series in catalogue.series):
            return rule
    raise InputError("No rule in pacs.yaml matches this study. Add one, and send the study again.")


def _matches(rule: Rule, series: Series, sender: str) -> bool:
    exact = (
        (rule.sender, sender),
        (rule.modality, series.modality),
        (rule.body_part, series.body_part),
    )
    text = f"{series.words}\n{series.study_description}".casefold()
    is_described = not rule.description or any(word.casefold() in text for word in rule.description)
    return is_described and all(
        not wanted or found.casefold() in map(str.casefold, wanted) for wanted, found in exact
    )


def _record_refusal(jobs: JobStore, id: str, sender: str, reason: str) -> None:
    """Store a failed job, so that the list of jobs accounts for every acknowledged study."""
    if not (jobs.root / id).exists():
        record = JobRecord(
            request=SegmentationRequest(model=NO_MODEL),
            owner=sender,
            origin="pacs",
            created=datetime.now(UTC),
        )
        with staged(jobs.root / id) as draft:
            record.write(draft / JOB)
            Work(draft).fail(reason)
