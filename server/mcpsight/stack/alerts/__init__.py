"""The stack's Grafana rules. Their provisioning file, the runbooks and `verify` all come from STACK_RULES."""

from mcpsight.stack.alerts.pipeline import PIPELINE
from mcpsight.stack.alerts.plain import BACKSTOP
from mcpsight.stack.alerts.verdicts import VERDICTS

STACK_RULES = (*VERDICTS, BACKSTOP, *PIPELINE)
