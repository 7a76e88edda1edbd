"""An alert in the shape that each kind of target expects. Its text stays text in all of them."""

import html
from typing import Any
from urllib.parse import urlsplit

from piply.operations.times import iso
from piply.store.alerts import Alert

_LONGEST = 3000  # far inside what Slack and Teams accept
_HEADLINES = {
    "RunFailed": "failed",
    "RunRecovered": "recovered",
    "AutoPaused": "was paused",
    "SlotMissed": "missed a slot",
    "SensorFailing": "is failing",
    "RevisionRejected": "was rejected",
}
_HOSTS = {
    "slack": ("hooks.slack.com", "hooks.slack-gov.com"),
    "teams": (".webhook.office.com", ".logic.azure.com", ".powerplatform.com"),
}


def format_of(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        return "apprise"
    return next((name for name, hosts in _HOSTS.items() if (parts.hostname or "").endswith(hosts)), "json")


def title(alert: Alert) -> str:
    return f"{alert.subject} {_HEADLINES[alert.reason]}"


def text(alert: Alert) -> str:
    return alert.message if len(alert.message) <= _LONGEST else f"{alert.message[:_LONGEST]}…"


def payload(alert: Alert, format: str) -> dict[str, Any]:
    if format == "slack":
        return {"text": html.escape(f"{title(alert)}\n{text(alert)}", quote=False), "mrkdwn": False}
    if format == "teams":
        return {"type": "message", "attachments": [_card(alert)]}
    return {
        "id": alert.number,
        "time": iso(alert.time),
        "subject": alert.subject,
        "pipeline_id": alert.pipeline,
        "reason": alert.reason,
        "title": title(alert),
        "message": alert.message,
    }


def _card(alert: Alert) -> dict[str, Any]:
    # A TextBlock would read the message as Markdown. A TextRun does not.
    runs = [{"text": title(alert), "weight": "Bolder"}, {"text": text(alert)}]
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **run}]} for run in runs]
    return {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "content": {"type": "AdaptiveCard", "version": "1.2", "body": body},
    }
