"""Jobs as the rows of a cohort's table."""

from segwright_gateway.jobs.store import Job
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
    volumes = {f"{name}_ml": ml for name, ml in result.volumes_ml.items() if isinstance(ml, float)}
    return {
        "review": result.quality.review,
        "expected_dice": result.quality.expected_dice,
        "warnings": " ".join(dict.fromkeys(warning.code for warning in result.warnings)),
        **volumes,
        **{each.name: each.value for each in result.all_measurements},
    }
