"""A real package, so that a script finds it before scripts/dashboards."""
