"""Delivering the outbox. An alert leaves it only once its target has taken it, so it may arrive twice."""

import json
import logging
import os
import time

from piply.errors import PiplyError
from piply.manifest.resource import Spec
from piply.operations import alert_formats as formats
from piply.operations.project import Project
from piply.plan.definition import Surroundings, authored, tenant_values
from piply.store import alerts, events, pipelines, resources, revisions
from piply.store.alerts import Alert
from piply.store.database import Database
from piply.tasks.host import Host, HostScope
from piply.tasks.launch import require

GIVE_UP_AFTER = 3 * 86_400
_TIMEOUT = 10.0
_FIRST_DELAY, _LONGEST_DELAY = 5.0, 600.0
_CHAT_PACE = 1.0  # Slack drops what comes faster than one message a second
_DROPS_THE_BODY = (301, 302)  # the GET that follows may well get a 200, from a login page
_TROUBLE = ("alerts/outbox", "DeliveryFailing")


def deliver_due(project: Project) -> float | None:
    """Try each alert that is due, and return when the next one is."""
    db, began = project.db, project.clock()
    stalling: dict[str, str] = {}
    while (alert := alerts.next_in_line(db)) and alert.due_at <= began:
        # Booking the next try first makes a crash a failed try, and keeps two senders apart.
        with db.transaction():
            delay = min(_FIRST_DELAY * 2 ** min(alert.tries, 10), _LONGEST_DELAY)
            is_ours = alerts.postpone(db, alert, project.clock() + delay)
        if is_ours:
            _settle(db, alert, _try(project, alert, stalling), project.clock())
    return alert.due_at if alert else None


def _settle(db: Database, alert: Alert, failure: str | None, now: float) -> None:
    about = f"'{formats.title(alert)}' could not be sent to target {alert.target + 1} of `notify`: {failure}"
    with db.transaction():
        if failure and now - alert.time < GIVE_UP_AFTER:
            events.raise_trouble(db, now, *_TROUBLE, about)
            return
        alerts.remove(db, alert)
        if failure:
            events.record(db, now, _TROUBLE[0], "AlertDropped", about, warning=True)
        if not alerts.any_tried(db):
            events.clear_trouble(db, now, *_TROUBLE)


def _try(project: Project, alert: Alert, stalling: dict[str, str]) -> str | None:
    """Send an alert, and return why that failed, if it did.

    `stalling` holds the URLs that gave no answer in this pass, and why. They get no second wait: a thousand
    pipelines may share one, and the other targets' alerts are behind theirs.
    """
    owner, commit = _owner(project.db, alert)
    targets = owner.get("notify", [])
    if alert.target >= len(targets):
        return None  # no one wants it any more
    target, scope, url = targets[alert.target], None, None
    try:
        scope = _scope(project, owner, commit)
        url = scope.hide_if_distinctive(scope.location(target["url"]))  # a webhook's URL is its password
        return stalling.get(url) or _send(alert, target, url, scope)
    except Exception as error:  # Apprise's services raise what they like
        failure = scope.mask(str(error) or type(error).__name__) if scope else str(error)
        if url:
            stalling[url] = failure
        return failure


def _owner(db: Database, alert: Alert) -> tuple[Spec, str | None]:
    """What holds the alert's `notify` and the values for it, and the commit of its files."""
    latest = revisions.latest(db)
    workspace = next(iter(resources.of_kind(db, "workspace")), None)
    surroundings = Surroundings(workspace.resource if workspace else None)
    owner = {**surroundings.given, "folder": surroundings.base}
    if alert.pipeline:
        owner = pipelines.definition(db, pipelines.get(db, alert.pipeline, pruned_too=True).definition)
    return {**owner, "dotenv": surroundings.dotenv, "env_file": []}, latest.checkout if latest else None


def _scope(project: Project, owner: Spec, commit: str | None) -> HostScope:
    return Host(project.folder, os.environ).scope(
        owner,
        authored(owner),
        dict(tenant_values(owner, owner.get("tenant"))),
        secrets=owner.get("secrets", []),
        commit=commit,
    )


def _send(alert: Alert, target: Spec, url: str, scope: HostScope) -> str | None:
    """Return the target's refusal of this one alert, or raise if it cannot be reached."""
    format = target.get("format") or formats.format_of(url)
    if format == "apprise":
        _send_with_apprise(alert, url)
        return None
    from piply.tasks.api import request
    from piply.tasks.clients.http import StatusError, send

    post = request({"type": "webhook", "url": target["url"], "body": "", "timeout": _TIMEOUT}, scope)
    post["body"] = json.dumps(formats.payload(alert, format))
    post["expected_status"] = [*range(200, 300), *_DROPS_THE_BODY]  # what is expected is not followed
    try:
        status = send(post, max_bytes=1 << 20).status
    except StatusError as error:
        return f"it answered {error.reply.status}"
    if status in _DROPS_THE_BODY:
        return f"it answered {status}, a redirect that would drop the message: give the URL that it leads to"
    if format != "json":
        time.sleep(_CHAT_PACE)
    return None


def _send_with_apprise(alert: Alert, url: str) -> None:
    require("An alert target that is not a webhook", {"apprise": "apprise"})
    import apprise

    logging.getLogger("apprise").disabled = True  # it logs URLs
    service = apprise.Apprise()
    if not service.add(url):
        raise PiplyError("Apprise does not know this kind of URL")
    if not service.notify(formats.text(alert), formats.title(alert), body_format=apprise.NotifyFormat.TEXT):
        raise PiplyError("Apprise could not deliver it")
