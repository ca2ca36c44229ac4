"""Reads the value of a setting. Each parser raises ValueError with what the value must be."""

import math
import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

MAX_TAGS = 8
MAX_TAG_CHARACTERS = 128
_SWITCHES = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)
_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_AGE = 1e11
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_TAG_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}")


def parse_duration(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|h|d|)", str(value).strip().lower())
    if not match or not 0 < float(match[1]) < 1e9:
        raise ValueError("a duration above zero, such as 15, 500ms, 5m or 7d")
    return float(match[1]) * _SECONDS_IN[match[2]]


def whole_number(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        match = re.fullmatch(r"(\d{1,9})(\.0*)?", str(value).strip())
        if not match or int(match[1]) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(match[1])

    return parse


def parse_rate(value: object) -> float:
    text = str(value).strip()
    try:
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= 1:
        raise ValueError("a share from 0 to 1, such as 0.10, or a percentage, such as 10%")
    return rate


def one_of(*words: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = str(value).strip().lower()
        if word not in words:
            raise ValueError(f"{', '.join(words[:-1])} or {words[-1]}")
        return word

    return parse


def parse_switch(value: object) -> bool:
    try:
        return _SWITCHES[str(value).strip().lower()]
    except KeyError:
        raise ValueError("true or false") from None


def parse_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text in quotes")
    return value.strip()


def parse_age(value: object) -> float:
    """An age past which recordings are deleted."""
    try:
        seconds = parse_duration(value)
    except ValueError:
        seconds = math.inf
    if seconds > _LONGEST_AGE:
        raise ValueError("an age, such as 30d")
    # Meant as days or months, "30" or "6m" would delete nearly everything.
    if seconds < _SECONDS_IN["d"] and re.search(r"[\d.m]$", str(value).strip().lower()):
        raise ValueError("given in days, such as 30d: a bare number means seconds, and m means minutes")
    return seconds


def parse_objective(value: object) -> float:
    try:
        if 0 < (share := parse_rate(value)) < 1:
            return round(share, 12)
    except ValueError:
        pass
    raise ValueError('a share above 0 and below 1, such as 0.995, or a percentage in quotes, such as "99.5%"')


def parse_url(value: object) -> str:
    try:
        parts = urlsplit(url := parse_text(value))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError("a URL in quotes that starts with http:// or https://")


def parse_trace_url(value: object) -> str:
    if "{trace_id}" not in (url := parse_url(value)):
        raise ValueError("a URL with {trace_id} in it")
    return url


def parse_texts(value: object) -> tuple[str, ...]:
    """A list, or one text in which spaces separate the items."""
    items = value.split() if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise ValueError("text in quotes, or a list of such texts")
    return tuple(filter(None, map(str.strip, items)))


def parse_header_name(value: object) -> str:
    if not _HEADER_NAME.fullmatch(name := parse_text(value)):
        raise ValueError("the name of an HTTP header, such as X-User")
    return name.lower()


def parse_key(value: object) -> str:
    if len(key := parse_text(value)) < 16:
        raise ValueError("a secret of 16 characters or more, such as `openssl rand -hex 32` prints")
    return key


def parse_headers(value: object) -> dict[str, str]:
    pairs = _pairs(value, r"[=:]")
    if pairs is None or not all(
        _HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable() for name, text in pairs.items()
    ):
        raise ValueError('a table of headers, such as { Authorization = "Bearer ${TOKEN}" }, or NAME=VALUE,NAME=VALUE')
    return pairs


def parse_tags(value: object) -> dict[str, str]:
    pairs = _pairs(value, "=")
    if (
        pairs is None
        or len(pairs) > MAX_TAGS
        or not all(_TAG_NAME.fullmatch(name) and 0 < len(text) <= MAX_TAG_CHARACTERS for name, text in pairs.items())
    ):
        raise ValueError(f'up to {MAX_TAGS} short pairs, such as {{ env = "prod" }} or env=prod,region=eu')
    return pairs


def _pairs(value: object, separator: str) -> dict[str, str] | None:
    """From a table, or from `a=1,b=2` as a flag or a variable gives it."""
    if isinstance(value, str):
        items = [re.split(separator, item, maxsplit=1) for item in value.split(",") if item.strip()]
        value = dict(items) if all(len(item) == 2 for item in items) else None
    if not isinstance(value, Mapping) or not all(isinstance(each, str | int | float) for each in value.values()):
        return None
    return {
        str(name).strip(): str(each).lower() if isinstance(each, bool) else str(each).strip()
        for name, each in value.items()
    }
