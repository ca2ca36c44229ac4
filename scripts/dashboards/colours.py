"""What each colour means. Red is for the server's side to fix, blue for the caller's, and orange deserves a look.

Nothing is green for the mere absence of trouble, since a dead recorder looks the same.
"""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

PLAIN, BAD, DOUBTFUL, CALLERS, QUIET = "text", "red", "orange", "light-blue", "#8e8e9a"

NEUTRAL = "#3d8fa8"

BLAME = {"server": BAD, "caller": CALLERS}
CAUSE = {
    "not_found": "#4fb8cc",
    "bad_request": "blue",
    "conflict": "light-purple",
    "denied": "#e88aa8",
    "rate_limited": "semi-dark-yellow",
    "timeout": DOUBTFUL,
    "upstream": BAD,
    "bug": "#e0499e",
    "unknown": "#b5836b",
}
SEVERITY = {"critical": BAD, "warning": DOUBTFUL, "info": QUIET}
OUTCOMES = {
    "ok": ("OK", None),
    "tool_error": ("Tool error", BAD),
    "unflagged_error": ("Unflagged error", BAD),
    "invalid_result": ("Invalid result", BAD),
    "protocol_error": ("Protocol error", BAD),
    "transport_error": ("Transport error", BAD),
    "cancelled": ("Cancelled", DOUBTFUL),
    "abandoned": ("Abandoned", DOUBTFUL),
    "refused": ("Refused", None),
    "open": ("No reply yet", DOUBTFUL),
}
"""The words and the colour of each."""


def fixed(colour: str) -> model.FieldColor:
    return model.FieldColor(model.FieldColorModeId.FIXED, colour)


def rising(*steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    """Plain below the first step, which is also the colour of "no answer"."""
    levels = [model.Threshold(None, PLAIN), *(model.Threshold(*step) for step in steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def by_value(colours: Mapping[str, str]) -> model.ValueMap:
    return model.ValueMap({value: model.ValueMappingResult(color=colour) for value, colour in colours.items()})


def in_words(colours: Mapping[str, str | None]) -> list[model.ValueMap]:
    """Shows `not_found` as "Not found", in its colour."""
    return [worded(value, value.replace("_", " ").capitalize(), colour) for value, colour in colours.items()]


def worded(value: float | str, text: str, colour: str | None = None) -> model.ValueMap:
    return model.ValueMap({str(value): model.ValueMappingResult(text, colour)})


def if_missing(text: str, colour: str | None = None, match: str = "null+nan") -> model.SpecialValueMap:
    result = model.ValueMappingResult(text, colour)
    return model.SpecialValueMap(model.DashboardSpecialValueMapOptions(model.SpecialValueMatch(match), result))
