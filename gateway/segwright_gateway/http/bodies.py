"""JSON bodies, which `MAX_CONTENT_LENGTH` bounds."""

from flask import request
from pydantic import TypeAdapter, ValidationError

from segwright_shared.errors import InputError
from segwright_shared.records import validation_message

MAX_MESSAGE = 1000


def read_json[T](kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(request.get_data())
    except ValidationError as error:
        raise InputError(
            f"The body is refused: {validation_message(error)[:MAX_MESSAGE]}"
        ) from None
