"""Jobs as the rows of a cohort's table."""

from segwright_gateway.jobs.store import Job
from segwright_inference.outputs.columns import numbers_in
from segwright_inference.result import Result


def cohort_row(job: Job) -> dict[str, object]:
    """A result that was rejected gives no numbers, so that none is analysed by mistake."""
    result, review = job.result, job.review
    row: dict[str, object] = {
        "study": job.label,
        "description": job.description,
        "job": job.id,
        "received": job.created.isoformat(timespec="seconds"),
        "status": "refused" if job.refused else job.status,
        "model": job.model,
        "error": job.error,
        "review_state": review.state if result else None,
        "reviewed_by": review.by,
        "reviewed_at": review.at and review.at.isoformat(timespec="seconds"),
    }
    return row | _cells(result) if result and review.state != "rejected" else row


def _cells(result: Result) -> dict[str, object]:
    return {
        "review": result.quality.review,
        "expected_dice": result.quality.expected_dice,
        "warnings": " ".join(f"{each.code}: {each.message}" for each in result.warnings),
        **numbers_in(result.model_dump(mode="json")),
    }
