"""Segment every study of a cohort, and go on from where an earlier run ended."""

import json
import os
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from os import PathLike
from pathlib import Path

from segwright.cohort.finding import FoundStudy, StudyFinder, named
from segwright.cohort.receipts import RECEIPT, Receipt, StudyFolder, request_digest
from segwright.cohort.segmenters import InProcess, OnGateway, Options
from segwright.cohort.summary import PAGE, TABLE, Cohort, Outcome
from segwright_inference.outputs.formats import check_formats
from segwright_shared.errors import InputError, UnavailableError, error_message, is_disk_full
from segwright_shared.logs import quiet_pydicom
from segwright_shared.workspace.services import release

STUDIES_AT_ONCE = 3
"""One is read and one is written while the network has a third."""
NOT_REACHED = "The run ended before this study."

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


@quiet_pydicom()
def segment_each(
    inputs: Paths,
    model: str,
    out: str | PathLike[str],
    *,
    formats: Collection[str] = ("nifti",),
    crf: bool | None = None,
    series: Sequence[str] = (),
    server: str | None = None,
    watch: Callable[[Cohort], None] = lambda _: None,
) -> Cohort:
    """Segment many studies into folders of `out`, and write results.csv and review.html there.

    A bad study stops no other. One that this model has already done is not done again.
    The other parameters are those of `segment`.

    Args:
        inputs: Studies, or folders of them.
        server: A gateway to send them to, with `SEGWRIGHT_TOKEN`.
        watch: Is called with the cohort at the start, and as each study ends.
    """
    check_formats(formats)
    options = Options(sorted(set(formats)), crf, list(series))
    segmenter = OnGateway(server, model, options) if server else InProcess(model, options)
    card, root = segmenter.card, _made(out)
    earlier = StudyFolder.all_in(root)
    finder = StudyFinder(
        card.method.preprocessing.channels, {root}.union(*(each.files for each in earlier))
    )
    found = finder.find([inputs] if isinstance(inputs, str | PathLike) else inputs)
    studies = named(found, taken=(TABLE, PAGE))
    cohort = Cohort(root, card.reference, left_out=finder.left_out)
    settings = json.dumps([release(), card.reference, str(card.created), options])

    # Whatever is stale goes first, so that a run that is killed leaves nothing but its own.
    for name in (TABLE, PAGE):
        (root / name).unlink(missing_ok=True)
    cohort.others = _other_results(earlier, studies, root)
    requests = {}
    for name, study in studies.items():
        folder = StudyFolder(root / name)
        request = request_digest(study, settings, folder)
        if request and folder.answers(request):
            cohort.studies[name] = Outcome.done(study, folder)
            cohort.resumed += 1
        else:
            folder.clear(study)
            cohort.studies[name] = Outcome("failed", study.paths, NOT_REACHED)
            requests[name] = request
    cohort.waiting = len(requests)
    stopped = threading.Event()

    def run(name: str) -> None:
        study, folder = studies[name], StudyFolder(root / name)
        try:
            if not stopped.is_set():
                confidence, thumbnail = segmenter(study, folder.path)
                Receipt(
                    inputs=study.paths,
                    request=requests[name],
                    result=folder.digest(),
                    confidence=confidence,
                    thumbnail=thumbnail,
                ).write(folder.path / RECEIPT)
                cohort.studies[name] = Outcome.done(study, folder)
        except Exception as error:
            folder.clear(study)
            status = "refused" if isinstance(error, InputError) else "failed"
            cohort.studies[name] = Outcome(status, study.paths, _message(error))  # type: ignore[arg-type]
            if isinstance(error, UnavailableError) or is_disk_full(error):
                stopped.set()  # No other study would fare better.
                raise

    pool = ThreadPoolExecutor(STUDIES_AT_ONCE)
    try:
        watch(cohort)
        for ended in as_completed([pool.submit(run, name) for name in requests]):
            ended.result()
            cohort.waiting -= 1
            watch(cohort)
    finally:
        pool.shutdown(cancel_futures=True)
        cohort.write()
    return cohort


def _made(out: str | PathLike[str]) -> Path:
    folder = Path(os.path.abspath(out))  # noqa: PTH100 (links stay, as in the inputs' paths)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError, PermissionError:
        raise InputError(f"{out} is not a folder that can be written to.") from None
    return folder


def _other_results(
    earlier: Sequence[StudyFolder], studies: dict[str, FoundStudy], root: Path
) -> list[str]:
    """Those of other inputs. One of these inputs under a name that it no longer has is cleared."""
    by_inputs, others = {tuple(study.paths): study for study in studies.values()}, []
    for folder in earlier:
        if (name := folder.path.relative_to(root).as_posix()) not in studies and folder.result:
            if (receipt := folder.receipt) and (study := by_inputs.get(tuple(receipt.inputs))):
                folder.clear(study)
            else:
                others.append(f"{name} ({folder.result.get('model')})")
    return others


def _message(error: Exception) -> str:
    return error_message(error).removesuffix(" The service's log says where.")
