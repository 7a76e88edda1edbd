"""The `email` type: one message through an SMTP server."""

from typing import TypedDict

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.supervisor.protocol import Call
from piply.tasks.host import HostScope
from piply.tasks.launch import Launch, port_number


class Mail(TypedDict):
    host: str
    port: int
    tls: str
    """`implicit`, `starttls`, `none`, or `offered` to use STARTTLS where the server has it."""
    user: str
    password: str
    sender: str
    to: list[str]
    subject: str
    body: str


def action(launch: Launch) -> Call:
    return launch.client_call("smtp", mail=message(launch.task, launch.scope))


def message(spec: Spec, scope: HostScope) -> Mail:
    """The message that the keys of a task or alert describe."""
    host = scope.text(spec.get("smtp_host", "localhost"))
    port = port_number(spec.get("smtp_port", 465 if spec.get("smtp_tls") == "implicit" else 587), scope)
    user = scope.text(spec.get("smtp_user", ""))
    password = scope.hide_if_distinctive(scope.text(spec.get("smtp_password", "")))
    tls = spec.get("smtp_tls") or _usual_tls(host, port, password)
    if password and tls == "none":
        raise InputError("piply never sends smtp_password in the clear. Remove it, or `smtp_tls: none`.")
    if password and not user:
        raise InputError("smtp_password needs an smtp_user.")
    return Mail(
        host=host,
        port=port,
        tls=tls,
        user=user,
        password=password,
        sender=scope.text(spec.get("from", "")) or (user if "@" in user else "piply@localhost"),
        to=[address for entry in spec["to"] for address in scope.words(entry)],
        subject=scope.text(spec.get("subject", "Piply Notification")),
        body=scope.text(spec.get("body", "")),
    )


def _usual_tls(host: str, port: int, password: str) -> str:
    if port == 465:
        return "implicit"
    if password:
        return "starttls"
    # A relay on this machine usually offers a self-signed certificate, which would protect nothing.
    return "none" if host in ("localhost", "127.0.0.1", "::1") else "offered"
