"""Prints the stack's rule file or, given `runbooks`, docs/runbooks.md. scripts/generate runs it."""

import sys

from mcpsight.rules.runbooks import page
from mcpsight.stack.alerts import STACK_RULES
from mcpsight.stack.alerts.files import for_the_stack

sys.stdout.buffer.write((page(STACK_RULES) if sys.argv[1:] == ["runbooks"] else for_the_stack()).encode())
