"""OpenTelemetry: calls as spans, and findings as log records."""
