"""A cohort as one table, and as one page of thumbnails."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from jinja2 import Environment, PackageLoader

from segwright.cohort.finding import FoundStudy
from segwright.cohort.receipts import StudyFolder
from segwright_inference.outputs.columns import is_implausible, numbers_in
from segwright_shared.atomic import staged
from segwright_shared.spreadsheets import write_csv

TABLE, PAGE = "results.csv", "review.html"


@dataclass(frozen=True)
class Outcome:
    """A study that is done has its `result`, as in result.json. Any other has an `error`."""

    status: Literal["done", "refused", "failed"]
    inputs: list[str]
    error: str | None = None
    result: dict[str, Any] = field(default_factory=dict, repr=False)
    confidence: float | None = None
    thumbnail: str = field(default="", repr=False)

    @classmethod
    def done(cls, study: FoundStudy, folder: StudyFolder) -> Self:
        receipt = folder.receipt
        assert receipt
        return cls("done", study.paths, None, folder.result, receipt.confidence, receipt.thumbnail)

    @property
    def review(self) -> bool | None:
        return self.result["quality"]["review"] if self.result else None

    @property
    def trust(self) -> tuple[float, ...]:
        """Sorts the most doubtful first."""
        quality = self.result["quality"]
        doubts = len(quality["reasons"]) + len(self.result["caveats"])
        expected = quality["expected_dice"] or 0, -doubts, self.confidence or 0
        return not is_implausible(self.result), not self.review, *expected


@dataclass
class Cohort:
    """`studies` are by the names of their folders, and `resumed` of them were done before.

    `left_out` are files that were taken for no study, such as masks. `others` name the results in
    the `folder` that are of other inputs.
    """

    folder: Path
    model: str
    studies: dict[str, Outcome] = field(default_factory=dict)
    resumed: int = 0
    waiting: int = 0
    left_out: list[Path] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Those of results.csv."""
        numbers = {name: numbers_in(each.result) for name, each in self.studies.items()}
        blank = dict.fromkeys(column for own in numbers.values() for column in own)
        return [
            {
                "study": name,
                "status": each.status,
                "model": each.result.get("model", self.model),
                "review": each.review,
                "warnings": each.error
                or " ".join(f"{x['code']}: {x['message']}" for x in each.result["warnings"]),
                **blank,
                **numbers[name],
                "caveats": " ".join(each.result.get("caveats", ())),
                "expected_dice": each.result.get("quality", {}).get("expected_dice"),
                "mask_source": each.result.get("mask_source"),
                "input": each.inputs[0] if len(each.inputs) > 8 else "; ".join(each.inputs),
            }
            for name, each in self.studies.items()
        ]

    def write(self) -> None:
        write_csv(self.rows, self.folder / TABLE)
        done = [(name, each) for name, each in self.studies.items() if each.result]
        templates = Environment(loader=PackageLoader("segwright"), autoescape=True)
        page = templates.get_template(PAGE).render(
            cohort=self, table=TABLE, done=sorted(done, key=lambda pair: pair[1].trust)
        )
        with staged(self.folder / PAGE) as draft:
            draft.write_text(page, encoding="utf-8", errors="backslashreplace")
