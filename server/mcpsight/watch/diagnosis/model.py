"""The chat completions API, as OpenAI, Gemini, Ollama and llama.cpp all offer it."""

import re
from collections.abc import Mapping

import msgspec

from mcpsight.loopback import LOOPBACK
from mcpsight.privacy import printable, short_name
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.delivery import UndeliveredError, parse_url, post

KEY_VARIABLE = "MCPSIGHT_DIAGNOSIS_KEY"
_LONGEST_ANSWER = 600


class _Message(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class Model:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        if not (settings.diagnosis_url and settings.diagnosis_model):
            raise SettingsError("diagnosis needs both diagnosis_url and diagnosis_model. Set the other, or neither.")
        parts = parse_url("diagnosis_url", settings.diagnosis_url, ("https", "http"), "http://localhost:11434/v1")
        self.name = settings.diagnosis_model
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = parts._replace(path=f"{path}/chat/completions").geturl()
        self._time_limit = settings.diagnosis_timeout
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
        answer = post(self._url, request.encode(), self._headers, self._time_limit)
        try:
            text = msgspec.json.decode(answer, type=_Completion).choices[0].message.content
        except (ValueError, IndexError, RecursionError):
            raise UndeliveredError("its answer is no chat completion; check diagnosis_url") from None
        # Some servers leave a model's reasoning in the answer.
        text = " ".join(text.rpartition("</think>")[2].partition("<think>")[0].split())
        if self._key:
            text = text.replace(self._key, "***")
        if not (summary := short_name(printable(text), _LONGEST_ANSWER)):
            raise UndeliveredError("its answer is empty")
        return summary
