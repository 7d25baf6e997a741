"""Which kind of MR image a channel's name, a file's name or a series' description means."""

import re

PATTERNS = (  # The first that matches decides.
    ("cine", r"(?<![a-z])cine"),
    ("T1c", r"t1w?.*(?<![a-z])(c|ce|gd|gad|post|km)(?![a-z])"),
    ("T1", r"t1w?.?flair"),
    ("FLAIR", r"flair|dark.?fluid"),
    ("T1", r"(?<![a-z0-9])([23]d.?|s)?t1(?!\d)|mp.?rage|spgr|bravo"),
    ("T2", r"(?<![a-z0-9])([23]d.?|s)?t2(?![\d*]|.?star)"),
)


def contrast_named(text: str) -> str | None:
    """One of cine, FLAIR, T1, T1c and T2, or None where the text does not say."""
    text = text.casefold()
    return next((name for name, words in PATTERNS if re.search(words, text)), None)


def contrast_timed(repetition_ms: float, echo_ms: float, inversion_ms: float) -> str | None:
    """The weighting that a sequence's timing gives, for a series whose description is silent."""
    if inversion_ms >= 1300 and echo_ms >= 60:
        return "FLAIR"
    if not inversion_ms and repetition_ms >= 1500 and echo_ms >= 60:
        return "T2"
    if 0 < echo_ms <= 30 and (0 < repetition_ms <= 900 or 300 <= inversion_ms <= 1300):
        return "T1"
    return None
