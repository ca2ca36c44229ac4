"""The columns that several tables have, and where they lead."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana_foundation_sdk.models.dashboard import DashboardRegexMapOptions, RegexMap, ValueMapping, ValueMappingResult

from mcpsight.settings import ToolSettings

from . import colours

_FIRST_EIGHT = RegexMap(DashboardRegexMapOptions("^(.{8}).+$", ValueMappingResult("$1")))
_OF_THIS_SERVER = "${__url_time_range}&var-server=${__data.fields.Server:percentencode}"
# Two hours around the row, so that its neighbours are there whatever the time range was.
_AROUND = "time=${__data.fields.Time.numeric:percentencode}&time.window=7200000"

ERROR_LIMIT = ToolSettings().alert_error_rate
OVER_THE_ERROR_LIMIT = [(ERROR_LIMIT + 1e-9, colours.BAD)]
P95_LIMIT_MS = ToolSettings().alert_p95 * 1000


class Column(NamedTuple):
    field: str
    heading: str
    width: int | None = None
    """None for prose, and 0 for a column that only links read."""
    unit: str | None = None
    """None for text."""
    link: str | None = None
    """It names other columns by their headings."""
    words: Sequence[ValueMapping] = ()
    levels: Sequence[tuple[float, str]] = ()
    marks_row: bool = False
    decimals: int | None = None


def an_id(field: str, heading: str) -> Column:
    link = f"/d/mcp-chain?{_AROUND}&var-id=${{__value.raw:percentencode}}&var-step="
    return Column(field, heading, 95, link=link, words=[_FIRST_EIGHT])


def a_count(field: str, heading: str, width: int = 90) -> Column:
    return Column(field, heading, width, "locale")


def a_time(field: str, heading: str) -> Column:
    return Column(field, heading, 135, "time:MMM D HH:mm:ss")


def a_share(field: str, heading: str, blame: str, width: int = 130) -> Column:
    levels = [(ERROR_LIMIT + 1e-9, colours.BLAME[blame])]
    return Column(field, heading, width, "percentunit", levels=levels)


def a_duration(field: str, heading: str) -> Column:
    return Column(field, heading, 90, "ms", levels=[(P95_LIMIT_MS, colours.DOUBTFUL)])


TIME = a_time("at", "Time")
SERVER = Column("server", "Server", 130)
TOOL = Column("tool_name", "Tool", 170, link=f"/d/mcp-tool?{_OF_THIS_SERVER}&var-tool=${{__value.raw:percentencode}}")
TOOL_OR_METHOD = TOOL._replace(
    link=f"/d/${{__data.fields.page:percentencode}}?{_OF_THIS_SERVER}"
    "&var-${__data.fields.filter:percentencode}=${__value.raw:percentencode}"
)
CAUSE = Column("cause", "Cause", 110, words=colours.in_words(colours.CAUSE))
BLAME = Column("blame", "Blame", 75, words=colours.in_words(colours.BLAME))
OUTCOME = Column(
    "outcome", "Outcome", 130, words=[colours.worded(name, *how) for name, how in colours.OUTCOMES.items()]
)
STEP = Column("step", "Step", 60)
_CHAIN = an_id("chain_id", "Chain")
CHAIN_AT_STEP = _CHAIN._replace(link=f"{_CHAIN.link}${{__data.fields.Step:percentencode}}")
"""Needs STEP and TIME beside it."""
TOOL_IN_THE_LAST_DAY = str(TOOL.link).replace("${__url_time_range}", "from=now-24h&to=now")
"""A link from Trends, whose time range would cost Loki minutes."""
