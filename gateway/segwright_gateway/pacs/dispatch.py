"""A study that has gone quiet becomes a job, by the first rule that matches it."""

from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from segwright_gateway import audit
from segwright_gateway.disk import room_bytes
from segwright_gateway.jobs.index import JobRecord
from segwright_gateway.jobs.naming import description_of, write_name
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.completeness import looks_unfinished, superseded_images
from segwright_gateway.pacs.inbox import Arrival, Inbox, has_waited, job_id, sole_token
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import PacsSettings, Rule
from segwright_inference.outputs.formats import usual_formats
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, NotFoundError, SegwrightError, UnavailableError
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.frames import Series
from segwright_shared.io.dicom.header import read_header
from segwright_shared.io.members import Member, Members
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import (
    JOB,
    JOB_DESCRIPTION,
    PACS_IMAGES,
    PACS_PENDING,
    Workspace,
)

NO_MODEL = "none"


def dispatch_quiet_studies(workspace: Workspace, settings: PacsSettings) -> None:
    """While the queue of jobs or the disk is full, studies wait in the inbox."""
    inbox, jobs = Inbox(workspace), JobStore(workspace)
    for study, changed_ns in inbox.quiet(settings.quiet_s).items():
        if len(jobs.unfinished()) >= Settings().max_queued_jobs or room_bytes(workspace) < 0:
            return
        may_wait = changed_ns and not has_waited(changed_ns, settings.quiet_s, is_unfinished=True)
        if may_wait and _should_wait(workspace, study, settings):
            inbox.wait_longer(study, changed_ns)
            continue
        with suppress(UnavailableError), inbox.taking(study) as arrival:
            _dispatch(jobs, study, arrival, settings)


def _should_wait(workspace: Workspace, study: Path, settings: PacsSettings) -> bool:
    try:
        arrival, catalogue = Arrival.read(study / PACS_PENDING), _catalogue(study)
        model = ModelRegistry(workspace).get(_rule_for(catalogue, arrival.sender, settings).model)
    except SegwrightError:  # Its job will say why.
        return False
    return bool(superseded_images(study, catalogue, arrival)) or looks_unfinished(
        catalogue, model.card.method.preprocessing.channels
    )


def _dispatch(jobs: JobStore, study: Path, arrival: Arrival, settings: PacsSettings) -> None:
    """The same images give the same job; only one that failed is started afresh."""
    sender, superseded = arrival.sender, []
    try:
        catalogue = _catalogue(study)
        if superseded := superseded_images(study, catalogue, arrival):
            for image in superseded:
                image.unlink()
            catalogue = _catalogue(study)
        rule = _rule_for(catalogue, sender, settings)
        formats = () if rule.formats is None else (*rule.formats, *usual_formats(is_dicom=False))
        request = SegmentationRequest(model=rule.model, formats=formats)
        job = jobs.create(
            study / PACS_IMAGES,
            request,
            sender,
            _reclaimed_id(jobs, study),
            sole_token(study),
            study.name,
            description=_description(study),
            send_to=rule.send_to,
            hold=rule.hold,
        )
    except UnavailableError:
        raise
    except SegwrightError as error:
        id, model = _reclaimed_id(jobs, study), NO_MODEL
        _record_refusal(jobs, id, study, sender, str(error))
    else:
        id, model = job.id, job.model
        Outbox(jobs.workspace).expect(id, rule.send_to, job.review.correction)
    dropped = {"superseded_images": len(superseded)} if superseded else {}
    audit.record(jobs.workspace, sender, "PACS study", job=id, model=model, **dropped)


def _description(study: Path) -> str:
    """By its newest image, so that even a study that is refused can be told."""
    with suppress(Exception):  # On a damaged header, pydicom raises errors of every type.
        newest = max((study / PACS_IMAGES).iterdir(), key=lambda path: path.stat().st_mtime_ns)
        return description_of(read_header(Member.at(newest, "An image"))[0])
    return ""


def _reclaimed_id(jobs: JobStore, study: Path) -> str:
    id = job_id(study)
    with suppress(NotFoundError):
        if jobs.get(id).status in ("failed", "cancelled"):
            jobs.delete(id)
    return id


def _catalogue(study: Path) -> Catalogue:
    with ExitStack() as archives:
        return Contents.of([study / PACS_IMAGES], Members(archives)).dicom or Catalogue()


def _rule_for(catalogue: Catalogue, sender: str, settings: PacsSettings) -> Rule:
    for rule in settings.rules:
        if any(_matches(rule, series, sender) for series in catalogue.series):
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


def _record_refusal(jobs: JobStore, id: str, study: Path, sender: str, reason: str) -> None:
    """Store a failed job, so that the list of jobs accounts for every acknowledged study."""
    if not (jobs.root / id).exists():
        record = JobRecord(
            request=SegmentationRequest(model=NO_MODEL),
            owner=sender,
            token=sole_token(study),
            origin="pacs",
            created=datetime.now(UTC),
        )
        with staged(jobs.root / id) as draft:
            record.write(draft / JOB)
            write_name(draft / JOB_DESCRIPTION, _description(study))
            Work(draft).fail(reason)
