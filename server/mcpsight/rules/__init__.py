"""When a person must be told. `check`, `watch`, the stack's rule files and the runbooks all come from RULES."""

from mcpsight.rules import failures, findings, latency, pipeline, recorders, requests
from mcpsight.rules.rule import Rule

RULES: tuple[Rule, ...] = (
    failures.ERROR_RATE,
    latency.LATENCY,
    failures.SERVER_ERROR_RATE,
    failures.CALLER_ERRORS,
    requests.READ_ERRORS,
    requests.AUTH_REJECTIONS,
    *findings.FINDINGS,
    findings.SPREADING,
    findings.OTHER_FINDING,
    findings.CRITICAL_FINDING,
    recorders.SERVER_SILENT,
    recorders.HOST_SILENT,
    recorders.GAP,
    *pipeline.PIPELINE,
)
