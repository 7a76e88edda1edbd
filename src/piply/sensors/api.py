"""The `api_sensor` type: a cursor in a reply, or else the whole reply, that changes."""

import hashlib
import json
from typing import Any

from piply.errors import PiplyError, did_you_mean
from piply.sensors.source import Cursor, Event, Reading, Source
from piply.tasks.api import request
from piply.tasks.clients.entry import masked_tree
from piply.tasks.clients.http import Reply, send
from piply.tasks.host import HostScope

_LARGEST_REPLY = 32 * 1024**2
_LARGEST_KEPT = 1024**2
_START: Cursor = {"value": "", "digest": None}


class Replies(Source):
    def poll(self, scope: HostScope, cursor: Cursor | None) -> Reading:
        reply = send(request(self.spec | {"timeout": self.setting.timeout}, scope), _LARGEST_REPLY)
        new = self._cursor_in(reply.text, scope) or cursor or _START
        if cursor is None and self.ignores_existing:
            return Reading(new, ignored="1 existing reply")
        if cursor is None:
            return Reading(_START, ignored="no reply", again=0)
        if new["digest"] == cursor["digest"]:
            return Reading(cursor)
        values = {"sensor_cursor_from": cursor["value"], "sensor_cursor_to": new["value"]}
        context = {"cursor_from": cursor["value"], "cursor_to": new["value"], **_shown(reply, scope)}
        return Reading(new, [Event(values, context)])

    def _cursor_in(self, text: str, scope: HostScope) -> Cursor | None:
        """None while the reply has no cursor yet."""
        body = _json(text)
        if "cursor_path" not in self.spec:
            digest = _digest(text if body is None else _canonical(body))
            return {"value": digest[:16], "digest": digest}
        if body is None:
            raise PiplyError("the reply is not JSON, so it has no `cursor_path`")
        found = _follow(body, scope.text(self.spec["cursor_path"]))
        if found is None:
            return None
        value = found if isinstance(found, str) else _canonical(found)
        if len(value) > _LARGEST_KEPT:
            raise PiplyError("the cursor is past the limit of 1 MB: point `cursor_path` at one value")
        return {"value": scope.mask(value), "digest": _digest(value)}


def _follow(value: Any, path: str) -> Any:
    """A null or a short list means no cursor yet. A missing key means the wrong path, or the wrong reply."""
    for key in path.split("."):
        if value is None:
            return None
        if isinstance(value, list) and key.removeprefix("-").isdecimal():
            value = value[int(key)] if -len(value) <= int(key) < len(value) else None
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            hint = did_you_mean(key, value) if isinstance(value, dict) else ""
            raise PiplyError(f"the reply has no '{key}' of `cursor_path: {path}`.{hint}")
    return value


def _shown(reply: Reply, scope: HostScope) -> dict[str, Any]:
    """The reply for a function's context. Servers echo tokens, and the run is stored."""
    body = _json(reply.text) if len(reply.text) <= _LARGEST_KEPT else None
    if body is None:
        return {"status_code": reply.status, "response_preview": scope.mask(reply.text)[:500]}
    return {"status_code": reply.status, "json": masked_tree(body, scope.hidden)}


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
