"""A result, as result.json has it, in the columns of a cohort's table."""

from collections.abc import Mapping
from typing import Any

from segwright_inference.result import INVALIDATING


def is_implausible(result: Mapping[str, Any]) -> bool:
    return any(each["code"] in INVALIDATING for each in result.get("warnings", ()))


def numbers_in(result: Mapping[str, Any]) -> dict[str, float | None]:
    """A cine's volumes by phase stay in its result.json."""
    return {
        **{each["name"]: each["value"] for each in result.get("measurements", ())},
        **{
            f"{label}_ml": None if is_implausible(result) else ml
            for label, ml in result.get("volumes_ml", {}).items()
            if not isinstance(ml, list)
        },
        **{
            f"{each['name']}_{region}": value
            for each in result.get("polar_maps", ())
            for region, value in enumerate(each["values"], 1)
        },
    }
