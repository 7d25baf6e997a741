"""Which stacks can give a model's channel, and which of those is the best."""

from collections.abc import Callable

from segwright_shared.channels import Channel
from segwright_shared.io.dicom.cine.sequences import is_cine
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.vocabulary import heart
from segwright_shared.vocabulary.contrasts import contrast_named, contrast_timed, has_agent

Preference = tuple[Callable[[Stack], bool], str]


def wrong_modality(stack: Stack, channel: Channel) -> str | None:
    modality = stack.series[0].modality
    if channel.modality and modality not in (channel.modality, "OT", ""):
        return f"is {modality}, and the model needs {channel.modality}"
    return None


def wrong_kind(stack: Stack, channel: Channel, *, may_be_unknown: bool) -> str | None:
    """Why a stack is not of the channel's kind. A caller who chooses a series overrides this."""
    series = stack.series[0]
    if channel.series_words:
        if any(word.casefold() in series.words.casefold() for word in channel.series_words):
            return None
        return f"is not described as {' or '.join(channel.series_words)}"
    wanted, found = channel.contrast, contrast_of(stack)
    if wanted == "cine":
        if parts := [part for part in heart.DISTANT_BODY_PARTS if part in series.body_part]:
            return f"shows the {parts[0].lower()}, and the model needs the heart"
        return "is FLAIR, and the model needs a cine" if found == "FLAIR" else None
    if wanted and found and wanted[:2] != found[:2]:
        return f"is {found}, not {wanted}"
    if wanted == "T1c" and found != "T1c":
        is_before = has_agent(series.words) is False
        return "is before contrast" if is_before else "does not say that it is after contrast"
    if wanted and not found and not may_be_unknown:
        return f"does not say that it is {wanted}"
    return None


def preferences(channel: Channel) -> list[Preference]:
    """Tests in order of weight, each with what to say of a stack that loses by it."""
    wanted = channel.contrast
    is_volume: Preference = (lambda stack: len(stack.slices) >= 3, "has fewer than three slices")
    last: list[Preference] = [
        (lambda stack: not stack.first.is_phase_map, "is a phase map"),
        (lambda stack: not stack.first.is_derived, "is derived from another series"),
    ]
    if wanted == "cine":
        cines: list[Preference] = [
            (is_cine, "is not a cine"),
            (lambda stack: stack.phases > 1, "is not a cine"),
        ]
        return [*cines, is_volume, (is_short_axis, "is not a short-axis stack"), *last]
    if wanted:
        return [is_volume, (lambda stack: contrast_of(stack) == wanted, f"is not {wanted}"), *last]
    return [is_volume, *last]


def is_short_axis(stack: Stack) -> bool:
    return heart.is_short_axis(stack.first.plane.normal)


def contrast_of(stack: Stack) -> str | None:
    series, frame = stack.series[0], stack.first
    if series.modality != "MR":
        return None
    timed = contrast_timed(frame.repetition_ms, frame.weighting.echo_ms, frame.inversion_ms)
    named = contrast_named(series.words)
    # A FLAIR is often described only as T2.
    found = timed if named is None or (named, timed) == ("T2", "FLAIR") else named
    # Some scanners name the agent in every series of a study, so the description decides first.
    said = has_agent(series.words)
    return (
        "T1c" if found == "T1" and (series.has_contrast_agent if said is None else said) else found
    )
