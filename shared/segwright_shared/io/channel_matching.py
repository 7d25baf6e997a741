"""Which of a model's channels a file's name stands for."""

import re
from collections.abc import Sequence

from segwright_shared.channels import Channel
from segwright_shared.io.readers import image_stem
from segwright_shared.vocabulary.contrasts import contrast_named, has_agent


def channels_named(file_name: str, channels: Sequence[Channel]) -> list[Channel]:
    """By the contrast that the name gives, by nnU-Net's `_0000`, or by a channel's own name."""
    stem = image_stem(file_name).casefold()
    contrast = contrast_named(stem)

    def is_named(index: int, channel: Channel) -> bool:
        if contrast and channel.contrast:
            return contrast == channel.contrast
        if not contrast and stem.endswith(f"_{index:04}"):
            return True
        word = re.escape(channel.name.casefold())
        return bool(re.search(rf"(?<![a-z0-9]){word}(?![a-z0-9])", stem))

    return [channel for index, channel in enumerate(channels) if is_named(index, channel)]


def channel_hint(file_name: str, channels: Sequence[Channel]) -> str:
    """An ending that is matched as `file_name` is, but holds nothing else of it."""
    named = channels_named(file_name, channels)
    if len(named) == 1:
        return f"_{channels.index(named[0]):04}"
    contrast = contrast_named(image_stem(file_name))
    return f"_{contrast}{'-pre' * (has_agent(file_name) is False)}" if contrast else ""
