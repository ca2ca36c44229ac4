"""Email. Nothing is sent unencrypted, except without a login to a relay on this machine."""

import re
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, getaddresses, make_msgid
from urllib.parse import parse_qs, unquote

from mcpsight.loopback import LOOPBACK
from mcpsight.settings import SettingsError
from mcpsight.watch.alerts.notices import Notice, NoticeText
from mcpsight.watch.delivery import PartlyDeliveredError, UndeliveredError, parse_url

_TIME_LIMIT = 15
_PORTS = {"smtp": 587, "smtps": 465}
_ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+")


class Mail:
    name = "email"

    def __init__(self, url: str, recipients: str) -> None:
        parts = parse_url("smtp_url", url, tuple(_PORTS), "smtp://USER:PASSWORD@HOST:587")
        if parts.path.strip("/") or parts.fragment:  # A password that was not encoded ends up there.
            raise SettingsError("smtp_url has no path. Percent-encode any / ? # or @ in the password.")
        self._host, self._port = str(parts.hostname), parts.port or _PORTS[parts.scheme]
        self._tls_at_once = parts.scheme == "smtps" or self._port == _PORTS["smtps"]
        self._user, self._password = unquote(parts.username or ""), unquote(parts.password or "")
        if not (self._user + self._password).isascii():
            raise SettingsError("the login in smtp_url must be ASCII. Use an app password.")
        self._to = [address for _, address in getaddresses([recipients.replace(";", ",").strip(", ")])]
        if not all(map(_ADDRESS.fullmatch, self._to)):
            raise SettingsError("email_to must be addresses with commas between, such as a@example.org, b@example.org.")
        usual_sender = self._user if _ADDRESS.fullmatch(self._user) else self._to[0]
        self._from = parse_qs(parts.query.replace("+", "%2B")).get("from", [usual_sender])[0]
        if not _ADDRESS.fullmatch(self._from):
            raise SettingsError("the sender in smtp_url must be an address, as in ?from=alerts@example.org.")

    def send(self, message: NoticeText, about: Notice) -> None:
        mail = EmailMessage()
        # "=?" would begin an encoded word, which a mail program decodes.
        mail["Subject"] = f"[mcpsight] {message.subject}".replace("=?", "= ?")
        mail["From"], mail["To"] = self._from, ", ".join(self._to)
        mail["Date"], mail["Message-ID"] = formatdate(), make_msgid(domain=self._from.partition("@")[2])
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content("\n\n".join(message), cte="quoted-printable")
        # A server's own words are not repeated: they may hold the login.
        try:
            self._deliver(mail)
        except smtplib.SMTPAuthenticationError:
            raise UndeliveredError("it refused the login; check the user and password in smtp_url") from None
        except smtplib.SMTPNotSupportedError:
            raise UndeliveredError("it offers no STARTTLS, or no login; check the port in smtp_url") from None
        except (smtplib.SMTPRecipientsRefused, smtplib.SMTPSenderRefused):
            raise UndeliveredError("it refused the addresses; check email_to, and the login or ?from=") from None
        except smtplib.SMTPResponseException as refusal:
            raise UndeliveredError(f"it answered {refusal.smtp_code}") from None
        except ssl.SSLError:
            raise UndeliveredError("TLS failed; check smtp_url and the server's certificate") from None
        except OSError:
            raise UndeliveredError("it cannot be reached; check smtp_url and the network") from None

    def _deliver(self, mail: EmailMessage) -> None:
        tls = ssl.create_default_context()
        if self._tls_at_once:
            connection: smtplib.SMTP = smtplib.SMTP_SSL(self._host, self._port, timeout=_TIME_LIMIT, context=tls)
        else:
            connection = smtplib.SMTP(self._host, self._port, timeout=_TIME_LIMIT)
        with closing(connection):
            connection.ehlo_or_helo_if_needed()
            local_relay = self._host in LOOPBACK and not self._user and not connection.has_extn("starttls")
            if not (self._tls_at_once or local_relay):
                connection.starttls(context=tls)
            if self._user:
                connection.login(self._user, self._password)
            refused = connection.send_message(mail)
            with suppress(OSError):  # The mail is delivered, and must not be sent again.
                connection.quit()
        if refused:
            raise PartlyDeliveredError(f"it refused {', '.join(refused)}, and took the other addresses; check email_to")
