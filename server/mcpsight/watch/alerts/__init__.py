"""From the events to a person: incidents, their messages, Slack and email."""
