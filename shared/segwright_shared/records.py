"""Validated, immutable values, and those of them that are stored as JSON."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from segwright_shared.atomic import staged
from segwright_shared.errors import SegwrightError
from segwright_shared.migrations import FORMAT_VERSION, migrated

FROM_STORAGE = {"stored": True}
"""The validation context of `StoredRecord.read`."""


class FrozenRecord(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed, validated as a new record is."""
        return self.model_validate(dict(self) | changes)


class StoredRecord(FrozenRecord):
    """A value kept in the workspace as one JSON file."""

    format: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)

    @model_validator(mode="before")
    @classmethod
    def _in_current_format(cls, fields: Any) -> Any:
        """Computed fields are written for other programs to read, and are computed anew here."""
        if not isinstance(fields, dict):
            return fields
        own = {key: value for key, value in fields.items() if key not in cls.model_computed_fields}
        return migrated(cls.__name__, own)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes(), context=FROM_STORAGE)
        except ValidationError as error:
            faults = validation_message(error)
            raise SegwrightError(
                f"{path} is damaged, or was written by a newer Segwright: {faults}"
            ) from None

    def write(self, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")


def validation_message(error: ValidationError) -> str:
    """Every fault of a validation, on one line."""
    faults = (
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
        for fault in error.errors()
    )
    return "; ".join(f"{field}: {text}" if field else text for field, text in faults)
