"""The error-rate and p95 rules, as `check`, `watch` and Grafana apply them."""

from typing import Literal, NamedTuple

from mcpsight.settings import ToolSettings

RuleName = Literal["error_rate", "latency_p95"]


class Figures(NamedTuple):
    """One tool's calls in a window. Calls that waited for the client are not timed."""

    calls: int
    errors: int
    timed: int
    p95_ms: float | None


def breaches(figures: Figures, limits: ToolSettings) -> dict[RuleName, str]:
    """Each rule that holds, and by how much."""
    calls, errors, timed, p95_ms = figures
    found: dict[RuleName, str] = {}
    if calls >= limits.alert_min_calls and errors / calls > limits.alert_error_rate:
        found["error_rate"] = (
            f"{errors:,} of {calls:,} calls failed ({errors / calls:.1%}); "
            f"the limit is {limits.alert_error_rate * 100:g}%"
        )
    if timed >= limits.alert_min_calls and p95_ms is not None and p95_ms > limits.alert_p95 * 1000:
        found["latency_p95"] = (
            f"p95 was {p95_ms:,.0f} ms over {timed:,} calls; the limit is {limits.alert_p95 * 1000:,.10g} ms"
        )
    return found
