"""Moved to mcpsight.backends.api."""

from mcpsight.backends.api import LoginError, MatrixAnswer, NoAnswerError, Series, Service, summarize
from mcpsight.backends.api import ServiceError as StackError

__all__ = ["LoginError", "MatrixAnswer", "NoAnswerError", "Series", "Service", "StackError", "summarize"]
