"""Until its importers have moved to `mcpsight.rules.RULES`."""

from typing import NamedTuple

from mcpsight.rules import RULES
from mcpsight.settings import Settings


class Rule(NamedTuple):
    uid: str
    title: str
    query: str


def all_rules(settings: Settings) -> list[Rule]:
    return [Rule(rule.id, rule.title, rule.query(settings)) for rule in RULES]
