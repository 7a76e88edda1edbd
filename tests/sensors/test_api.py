import json
import threading

from tests.driver import eventually, manifest, shell


def polled_again(http):
    """Wait until a poll that began after now has been dealt with."""
    seen = len(http.requests)
    eventually(lambda: len(http.requests) >= seen + 2)


def test_a_changed_cursor_fires_and_a_failure_keeps_it(watching, http, piply):
    token = "tok-3f9a1c77e2"
    piply.write(".env", f"FEED_TOKEN={token}")

    def serve(*items):
        http.replies["/feed"] = 200, json.dumps({"items": items, "echo": token, "n": len(http.requests)})

    serve({"id": 1})
    sensor = {
        "type": "api_sensor",
        "url": f"{http.url}/feed",
        "token": "${FEED_TOKEN}",
        "cursor_path": "items.0.id",
    }
    watching.apply(sensor).start().until("watching")
    assert http.requests[0].headers["Authorization"] == f"Bearer {token}"
    http.replies["/feed"] = 503, token
    assert "503" in watching.until("failing")["error"]
    serve()
    watching.until("watching")
    serve({"id": 1})
    polled_again(http)
    serve({"id": 2})
    assert watching.runs(1) == [{"sensor_cursor_from": "1", "sensor_cursor_to": "2"}]
    assert watching.queued()[0]["context"]["json"]["items"] == [{"id": 2}]
    serve({"ids": 3})
    assert "Did you mean 'ids'?" in watching.until("failing")["error"]
    assert token not in watching.stored()


def test_without_a_cursor_path_the_body_counts_but_not_its_key_order(watching, http):
    http.replies["/"] = 200, '{"a": 1, "b": 2}'
    watching.apply({"type": "api_sensor", "url": http.url, "ignore_existing": False}).start().runs(1)
    http.replies["/"] = 200, '{"b":2,"a":1}'
    polled_again(http)
    http.replies["/"] = 200, "plain"
    watching.runs(2)
    assert [run["context"].get("response_preview") for run in watching.queued()] == [None, "plain"]


def test_hung_polls_delay_no_other(watching, http):
    released = threading.Event()
    http.replies["/hung"] = lambda _: released.wait() and (200, "")
    hung = {f"s{n}": {"type": "api_sensor", "url": f"{http.url}/hung", "timeout": "1h"} for n in range(20)}
    others = manifest("hung", sensors=hung, tasks={"work": shell("true")})
    try:
        watching.apply({"type": "api_sensor", "url": http.url}, "true", others).start().until("watching")
        http.replies["/"] = 200, "news"
        assert len(watching.runs(1)) == 1
    finally:
        released.set()
