"""The `email` type: one message through an SMTP server."""

from typing import TypedDict

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.supervisor.protocol import Call
from piply.tasks.host import HostScope
from piply.tasks.launch import Launch, ca_file


class Mail(TypedDict):
    host: str
    port: int
    security: str
    """`tls`, `starttls`, `none`, or `offered` to use STARTTLS where the server has it."""
    ca_file: str | None
    user: str
    password: str
    sender: str
    to: list[str]
    subject: str
    body: str


def action(launch: Launch) -> Call:
    return launch.client_call("smtp", mail=_message(launch.task, launch.scope))


def _message(spec: Spec, scope: HostScope) -> Mail:
    host = scope.text(spec.get("smtp_host", "localhost"))
    port = spec.get("smtp_port", 465 if spec.get("smtp_security") == "tls" else 587)
    user = scope.text(spec.get("smtp_user", ""))
    password = scope.hide_if_distinctive(scope.text(spec.get("smtp_password", "")))
    security = spec.get("smtp_security") or _usual_security(host, port, password)
    if password and security == "none":
        raise InputError("piply never sends smtp_password in the clear. Remove it, or `smtp_security: none`.")
    if password and not user:
        raise InputError("smtp_password needs an smtp_user.")
    return Mail(
        host=host,
        port=port,
        security=security,
        ca_file=ca_file(spec, scope),
        user=user,
        password=password,
        sender=scope.text(spec.get("from", "")) or (user if "@" in user else "piply@localhost"),
        to=[address for entry in spec["to"] for address in scope.words(entry)],
        subject=scope.text(spec.get("subject", "Piply Notification")),
        body=scope.text(spec.get("body", "")),
    )


def _usual_security(host: str, port: int, password: str) -> str:
    if port == 465:
        return "tls"
    if password:
        return "starttls"
    # A relay on this machine usually offers a self-signed certificate, which would protect nothing.
    return "none" if host in ("localhost", "127.0.0.1", "::1") else "offered"
