"""The channels that the settings name, and which of them get each server's messages."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial

from mcpsight.hashing import digest
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.channels.outbox import Channel, Route
from mcpsight.watch.channels.slack import Slack


class Routes:
    """Servers that name the same channel share one route."""

    def __init__(self, settings: Settings) -> None:
        self._routes: dict[Hashable, Route] = {}
        self._general = self._add(settings, None)
        self._by_server = {name: self._add(settings.for_server(name), name) for name in sorted(settings.by_server)}

    def __iter__(self) -> Iterator[Route]:
        return iter(self._routes.values())

    def of(self, server: str) -> list[Route]:
        """A message about no server goes to the general channels or, with none, to everybody."""
        return self._by_server.get(server, self._general) if server else self._general or list(self)

    def _add(self, settings: Settings, server: str | None) -> list[Route]:
        found = []
        for identity, kind, make in _wanted(settings, server):
            if identity not in self._routes:
                try:
                    channel = make()
                except SettingsError as error:
                    raise SettingsError(f"in [servers.{server}], {error}" if server else error) from None
                name, outbox = channel.name, kind
                if server:
                    name, outbox = f"{name} of {server}", f"{kind}-{digest(server)}"
                self._routes[identity] = Route(channel, name, outbox)
            found.append(self._routes[identity])
        return found


def _wanted(settings: Settings, server: str | None) -> Iterator[tuple[Hashable, str, Callable[[], Channel]]]:
    if settings.slack_webhook:
        yield settings.slack_webhook, "slack", partial(Slack, settings.slack_webhook)
    if settings.smtp_url and settings.email_to:
        from mcpsight.watch.channels.mail import Mail

        yield (settings.smtp_url, settings.email_to), "email", partial(Mail, settings.smtp_url, settings.email_to)
    elif _is_half_an_email(settings, server):
        whose = f" of {server}" if server else ""
        raise SettingsError(f"email{whose} needs both smtp_url and email_to. Set the other, or neither.")
    for number, url in enumerate(dict.fromkeys(settings.notify), 1):
        from mcpsight.watch.channels.notify import Notify

        yield ("notify", url), f"notify{number}", partial(Notify, url, number)


def _is_half_an_email(settings: Settings, server: str | None) -> bool:
    """One general mail server may serve only the teams that have their own addresses."""
    if settings.email_to:
        return True
    if server:
        return bool(settings.by_server[server].get("smtp_url"))
    return bool(settings.smtp_url) and not any(own.get("email_to") for own in settings.by_server.values())
