"""What the optional parts of an install allow."""

from importlib.util import find_spec

from segwright_shared.errors import InputError


def can_train() -> bool:
    return find_spec("torch") is not None


def require_trainer() -> None:
    if not can_train():
        raise InputError("Training needs torch. Install Segwright with its [train] extra.")
