"""Where messages go: Slack, email and Apprise, each through an outbox."""
