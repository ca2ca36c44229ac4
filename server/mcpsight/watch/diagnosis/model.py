"""The chat completions API, as OpenAI, Gemini, Ollama and llama.cpp all offer it."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from mcpsight.loopback import LOOPBACK
from mcpsight.privacy import printable, short_name
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.delivery import UndeliveredError, parse_url, post

KEY_VARIABLE = "MCPSIGHT_DIAGNOSIS_KEY"
_LONGEST_ANSWER = 600
# A reasoning model spends most of these before it answers.
_MOST_TOKENS = 4000
# Ollama knows only the first name, and OpenAI's reasoning models refuse it.
_CAP, _NEWER_CAP = "max_tokens", "max_completion_tokens"
_WHY_EMPTY = {
    "length": f"it used up {_MOST_TOKENS:,} tokens before it answered; choose a model that thinks less",
    "content_filter": "its content filter withheld the answer",
}


class _Reply(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Reply | None = None
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


def capped(request: str, cap: str = _CAP) -> str:
    """The body that is sent."""
    uncapped = {name: value for name, value in json.loads(request).items() if name != _NEWER_CAP}
    return json.dumps(uncapped | {cap: _MOST_TOKENS})


class Model:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        if not (settings.diagnosis_url and settings.diagnosis_model):
            raise SettingsError("diagnosis needs both diagnosis_url and diagnosis_model. Set the other, or neither.")
        parts = parse_url("diagnosis_url", settings.diagnosis_url, ("https", "http"), "http://localhost:11434/v1")
        self.name = settings.diagnosis_model
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = parts._replace(path=f"{path}/chat/completions").geturl()
        self._time_limit = settings.diagnosis_timeout
        self._cap = _CAP
        self._headers = {"Content-Type": "application/json"}
        self._key = environ.get(KEY_VARIABLE, "").strip()
        if self._key and parts.scheme == "http" and parts.hostname not in LOOPBACK:
            raise SettingsError(f"{KEY_VARIABLE} would cross the network unencrypted. Use an https diagnosis_url.")
        if not re.fullmatch("[!-~]*", self._key):
            raise SettingsError(f"{KEY_VARIABLE} holds a space or an odd character. Paste the key again.")
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"

    def ask(self, request: str) -> str:
        """The answer, as one short line of plain text."""
        answer = self._post(request)
        try:
            choice = msgspec.json.decode(answer, type=_Completion).choices[0]
        except (ValueError, IndexError, RecursionError):
            raise UndeliveredError("its answer is no chat completion; check diagnosis_url") from None
        text = (choice.message and choice.message.content) or ""
        # Some servers leave a model's reasoning in the answer.
        text = " ".join(text.rpartition("</think>")[2].partition("<think>")[0].split())
        if self._key:
            text = text.replace(self._key, "***")
        if not (summary := short_name(printable(text), _LONGEST_ANSWER)):
            raise UndeliveredError(_WHY_EMPTY.get(choice.finish_reason or "", "its answer is empty"))
        return summary

    def _post(self, request: str) -> bytes:
        try:
            return post(self._url, capped(request, self._cap).encode(), self._headers, self._time_limit)
        except UndeliveredError as failure:
            if failure.status != HTTPStatus.BAD_REQUEST or self._cap == _NEWER_CAP:
                raise
        answer = post(self._url, capped(request, _NEWER_CAP).encode(), self._headers, self._time_limit)
        self._cap = _NEWER_CAP
        return answer
