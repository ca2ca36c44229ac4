"""When a person must be told. evaluator.py applies these rules, for `watch`, `check`, the views and the stack."""

from mcpsight.rules import budget, failures, findings, latency, recorders, requests
from mcpsight.rules.rule import Rule

RULES: tuple[Rule, ...] = (
    recorders.SERVER_DOWN,
    failures.ERROR_RATE,
    latency.LATENCY,
    failures.SERVER_ERROR_RATE,
    failures.CALLER_ERRORS,
    budget.BUDGET_BURN,
    requests.READ_ERRORS,
    requests.AUTH_REJECTIONS,
    *findings.FINDINGS,
    findings.SPREADING,
    findings.OTHER_FINDING,
    findings.CRITICAL_FINDING,
    recorders.HOST_SILENT,
    recorders.GAP,
)
BY_NAME = {rule.name: rule for rule in RULES}
