"""Which kind of MR image a channel's name, a file's name or a series' description means."""

import re
from typing import Literal

Contrast = Literal["cine", "FLAIR", "T1", "T1c", "T2"]

PATTERNS: tuple[tuple[Contrast, str], ...] = (  # The first that matches decides.
    ("cine", r"(?<![a-z])cine"),
    ("T1", r"t1w?.?flair"),
    ("FLAIR", r"flair|dark.?fluid|(?<![a-z0-9])t2f(?![a-z])"),
    ("T1", r"(?<![a-z0-9])([23]d.?|s|ce)?t1(?!\d)|mp.?rage|spgr|bravo"),
    ("T2", r"(?<![a-z0-9])([23]d.?|s)?t2(?![\d*]|.?star)"),
)
AGENT = r"(c|ce|gd|gad[a-z]*|km|contraste?|kontrast(mittel)?|mdc)(?![a-z])"
NOT_ABOUT_CONTRAST = (
    r"(?<![a-z])c[\W_]*(spine|sp(?![a-z])|[1-7](?![\dd]))|(pre|post)[\W_]*(op|surg|rt|treat|fossa)"
)
BEFORE_CONTRAST = (
    rf"(?<![a-z])(pre(gad[a-z]*|gd|con[a-z]*)?|nativ[eo]?|unenhanced|nc|w/?o)(?![a-z])"
    rf"|(?<![a-z])(non?|ohne|sans|sin|senza|without)[\W_]*{AGENT}|(?<![a-z])c-(?![a-z])|\s-c(?![a-z])"
    r"|t1n(?![a-z])"
)
AFTER_CONTRAST = rf"(?<![a-z])(t1wi?)?({AGENT}|post(con[a-z]*|gad[a-z]*|gd)?(?![a-z])|cet1)"
OTHER_CARDIAC_SEQUENCES = (
    r"molli|sasha|perf|psir|look.?locker|ti.?scout|spamm|venc|flow|t[12]\W?(star)?.?map"
    r"|(late|delayed).?(gad|enh)|(?<![a-z])(maps?|mapping|lge|mde|tag(s|ged|ging)?|grid)(?![a-z])"
)


def names_other_cardiac_sequence(text: str) -> bool:
    """Whether a description is of mapping, perfusion, late enhancement, tagging or flow."""
    text = re.sub(r"(out|in)flow|flow.?comp", " ", text.casefold())
    return bool(re.search(OTHER_CARDIAC_SEQUENCES, text))


def contrast_named(text: str) -> Contrast | None:
    """None where the text does not say."""
    found = next((name for name, words in PATTERNS if re.search(words, text.casefold())), None)
    return "T1c" if found == "T1" and has_agent(text) else found


def has_agent(text: str) -> bool | None:
    """Whether a description says after, or before, a contrast agent; None if it says neither."""
    text = re.sub(NOT_ABOUT_CONTRAST, " ", text.casefold())
    if re.search(BEFORE_CONTRAST, text):
        return False
    return True if re.search(AFTER_CONTRAST, text) else None


def contrast_timed(repetition_ms: float, echo_ms: float, inversion_ms: float) -> Contrast | None:
    """The weighting that a sequence's timing gives, for a series whose description is silent."""
    if inversion_ms >= 1300 and echo_ms >= 60:
        return "FLAIR"
    if not inversion_ms and repetition_ms >= 1500 and echo_ms >= 60:
        return "T2"
    if 0 < echo_ms <= 30 and (0 < repetition_ms <= 900 or 300 <= inversion_ms <= 1300):
        return "T1"
    return None
