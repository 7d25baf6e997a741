"""Records of an earlier format, brought up to date as they are read. Their files are not rewritten.

To change a stored field, raise `FORMAT_VERSION`, add a table of steps from the format before it,
and run `python -m tests.fixtures.write_workspace`.
"""

import copy
from collections.abc import Callable
from typing import Any

from segwright_shared.vocabulary.contrasts import contrast_named
from segwright_shared.vocabulary.names import names_lesions, structure_named

FORMAT_VERSION = 2

Fields = dict[str, Any]


def migrated(record: str, fields: Fields) -> Fields:
    """`record` is the name of the class that `fields` are for."""
    version = fields.get("format", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION):
        return fields
    fields = copy.deepcopy(fields)
    try:
        for steps in STEPS[int(version) - 1 :]:
            if record in steps:
                steps[record](fields)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a whole record of format {version}") from error
    return fields | {"format": FORMAT_VERSION}


def _rename(fields: Fields, **new_names: str) -> None:
    for old, new in new_names.items():
        fields[new] = fields.pop(old)


def _labels(holder: Fields) -> None:
    """Format 1 had one flag for counting lesions, and matched names wherever it used them."""
    scored = [label for label in holder["labels"] if not label["ignored"]]
    if holder.pop("counts_lesions"):
        for label in [label for label in scored if names_lesions(label["name"])] or scored:
            label["kind"] = "lesions"
    for label in holder["labels"]:
        label["structure"] = structure_named(label["name"])


def _dataset(fields: Fields) -> None:
    """What is left unset here is inferred from the cases, when the registry first opens them."""
    _labels(fields)
    fields["mirror_axes"] = [not fields.pop("sided")] * 3


def _method(holder: Fields) -> None:
    _labels(holder["method"])
    for channel in holder["method"]["preprocessing"]["channels"]:
        channel["contrast"] = contrast_named(channel["name"])


def _model_card(fields: Fields) -> None:
    _method(fields)
    scores = fields["scores"]
    names = [label["name"] for label in fields["method"]["labels"] if not label["ignored"]]
    scores["unscored"] = [name for name in names if name not in scores["labels"]]
    if scores["patients"] == 1:  # Its intervals had no width.
        for estimate in (
            scores["dice"],
            *(e for x in scores["labels"].values() for e in x.values()),
        ):
            (estimate or {}).update(low=None, high=None)


def _result(fields: Fields) -> None:
    reasons = [warning["message"] for warning in fields["warnings"]]
    fields["quality"] = {"expected_dice": None, "review": bool(reasons), "reasons": reasons}


def _job_record(fields: Fields) -> None:
    """A token of format 1 has its name for an id. A PACS study's owner may have been no token."""
    _rename(fields, order="request")
    fields["token"] = fields["owner"] if fields["origin"] == "http" else None


def _search_spec(fields: Fields) -> None:
    _method(fields["plan"])
    _rename(fields, base="parent", weights="initial_weights")
    fields["stratified"] = False  # A search that resumes must hold out the patients that it did.
    _rename(fields["request"], base="parent")


def _trial(fields: Fields) -> None:
    _method(fields["plan"])
    _rename(fields, parent="initial_weights")
    fields["stratified"] = False


def _publication(fields: Fields) -> None:
    _trial(fields)
    _rename(fields, base="parent")


FROM_FORMAT_1: dict[str, Callable[[Fields], None]] = {
    "Dataset": _dataset,
    "JobRecord": _job_record,
    "ModelCard": _model_card,
    "Publication": _publication,
    "Result": _result,
    "SearchSpec": _search_spec,
    "Token": lambda fields: fields.update(id=fields["name"]),
    "Trial": _trial,
    "WeightsHeader": _method,
}
STEPS = (FROM_FORMAT_1,)
