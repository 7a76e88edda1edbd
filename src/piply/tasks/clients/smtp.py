"""Sends a message with smtplib. Certificates are always checked."""

import smtplib
import socket
from base64 import b64encode
from contextlib import closing, suppress
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from typing import TYPE_CHECKING

from piply.errors import PiplyError
from piply.tasks.clients.entry import entry_point
from piply.tasks.clients.tls import trusted_context

if TYPE_CHECKING:
    from piply.tasks.email import Mail

SILENCE_SECONDS = 60


@entry_point
def perform(mail: "Mail") -> dict[str, object]:
    _send(mail)
    print(f"sent to {', '.join(mail['to'])}")
    return {"to": mail["to"], "subject": mail["subject"]}


def _send(mail: "Mail") -> None:
    """Raises PiplyError unless the server accepts the message for every recipient."""
    place = f"{mail['host']}:{mail['port']}"
    try:
        message = _compose(mail)
        with closing(_connect(mail)) as server:
            _secure(server, mail)
            refused = server.send_message(message)
            with suppress(OSError):  # The message is delivered; failing now would send it twice.
                server.quit()
    except smtplib.SMTPAuthenticationError as error:
        raise PiplyError(f"{place} refused the password of {mail['user']} ({error.smtp_code})") from None
    except smtplib.SMTPRecipientsRefused as error:
        raise PiplyError(f"{place} refused every recipient: {', '.join(error.recipients)}") from None
    except (OSError, ValueError) as error:
        raise PiplyError(f"cannot send mail through {place}: {error}") from None
    if refused:
        raise PiplyError(f"{place} refused {', '.join(refused)}; the other recipients got the message")


def _connect(mail: "Mail") -> smtplib.SMTP:
    # Without a name of our own, smtplib waits on a reverse DNS look-up.
    address = (mail["host"], mail["port"], socket.gethostname())
    if mail["security"] == "tls":
        return smtplib.SMTP_SSL(*address, timeout=SILENCE_SECONDS, context=trusted_context(mail["ca_file"]))
    return smtplib.SMTP(*address, timeout=SILENCE_SECONDS)


def _secure(server: smtplib.SMTP, mail: "Mail") -> None:
    server.ehlo_or_helo_if_needed()
    if mail["security"] in ("starttls", "offered") and server.has_extn("starttls"):
        server.starttls(context=trusted_context(mail["ca_file"]))
    elif mail["security"] == "starttls":
        raise smtplib.SMTPException("the server does not offer STARTTLS, so nothing was sent")
    if not mail["password"]:
        return
    if (mail["user"] + mail["password"]).isascii():
        server.login(mail["user"], mail["password"])
        return
    # smtplib only logs in with ASCII; AUTH PLAIN itself is UTF-8.
    server.ehlo_or_helo_if_needed()
    credentials = b64encode(f"\0{mail['user']}\0{mail['password']}".encode()).decode()
    code, answer = server.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _compose(mail: "Mail") -> EmailMessage:
    message = EmailMessage(SMTP.clone(refold_source="none"))
    message["From"] = mail["sender"]
    message["To"] = ", ".join(mail["to"])
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=socket.gethostname())
    subject = " ".join(mail["subject"].splitlines())
    # Plain assignment would decode a subject that looks like `=?utf-8?...?=`.
    plain = subject.isascii() and subject.isprintable() and "=?" not in subject
    message.set_raw(
        "Subject", Header(subject, "us-ascii" if plain else "utf-8", header_name="Subject").encode()
    )
    if "\r" in mail["body"] or not mail["body"].isascii():
        content = mail["body"].encode(errors="surrogateescape")
        message.set_content(content, "text", "plain", params={"charset": "utf-8"})
    else:
        message.set_content(mail["body"])
    return message
