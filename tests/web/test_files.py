"""Logs and artifacts."""

import os
import re
from html import unescape

from piply.operations import log_search
from tests.driver import manifest, shell
from tests.web.reading import Read


def lines_of(page):
    return re.findall(r'<div id="at-\d+"[^>]*>(.*)</div>', page.html)


def test_a_log_is_read_a_window_at_a_time(piply, serve):
    piply.apply(manifest("a", tasks={"t": shell("seq 2500")}))
    piply("run", "a")
    client = serve()

    page, seen = Read(client, "/runs/a", start=0), []
    while seen.extend(lines_of(page)) or "Later" in page.text:
        page = Read(client, unescape(re.findall('href="([^"]*)">Later', page.html)[0]))
    last = Read(client, "/runs/a")

    assert seen == [str(number) for number in range(1, 2501)]
    assert lines_of(last) == seen[-1000:]
    assert lines_of(Read(client, last.link("end="))) == seen[500:1500]
    assert client.get(last.link("log.txt")).text.split() == seen
    found = Read(client, "/runs/a", find="1234").says("1 line found")
    assert 'class="sought"><mark>1234</mark><' in Read(client, found.link("around=")).html


def test_colours_are_kept_and_other_escapes_dropped(piply, serve):
    printed = {
        "\x1b[1;31m<b>\x1b[22m on": '<span class="fg1 bold">&lt;b&gt;</span><span class="fg1"> on</span>',
        "still\x1b[m off\r": '<span class="fg1">still</span> off',
        "\x1b[38;5;46;48;2;0;0;200mx\x1b[39;49m": '<span class="fg2 bg4">x</span>',
        "10%\r\x1b[2K100%": "100%",
        "\x1b]8;;javascript:x\x1b\\link\x1b]8;;\x07\x00\x1b(B\x1b[38m\x1b[0m\x1b": "link",
    }
    (piply.root / "printed").write_bytes("\n".join(printed).encode())
    piply.apply(manifest("a", tasks={"t": shell("cat printed")}))
    piply("run", "a")

    assert lines_of(Read(serve(), "/runs/a/log", task="t")) == list(printed.values())


def test_a_search_says_when_it_stops_and_goes_on_from_there(piply, serve, monkeypatch):
    piply.apply(manifest("a", tasks={"t": shell("seq -f 'Row %g' 150")}))
    older, newer = (piply.run("a")["id"] for _ in range(2))
    client = serve()

    page = Read(client, "/logs", q="row").says("100 lines", "stopped early: it found 100 lines")
    Read(client, page.link("cursor=")).says("Row 101", older)
    matches, query = [], {"text": "ROW 1", "limit": 7}
    while query.get("cursor", True):
        answer = client.get("/api/logs", params=query).json()
        matches, query["cursor"] = matches + answer["matches"], answer["cursor"]
    wanted = [f"Row {number}" for number in range(1, 151) if str(number).startswith("1")]
    assert [(match["run_id"], match["text"]) for match in matches] == [
        (run, text) for run in (newer, older) for text in wanted
    ]
    Read(client, "/logs", q="absent").says("No line holds this text")
    for limit, why in (("MOST_BYTES", "it read"), ("MOST_RUNS", "it searched 1 runs")):
        with monkeypatch.context() as patch:
            patch.setattr(log_search, limit, 1)
            Read(client, "/logs", q="absent").says(f"stopped early: {why}", "Nothing found so far")


def test_only_a_runs_own_files_are_served(piply, serve):
    piply.apply(manifest("a", tasks={"t": shell("true")}))
    run = piply.run("a")["id"]
    folder = piply.state / "runs" / run / "artifacts"
    files = {
        "in/a b#?%41.html": ("text/html", "inline"),
        "code.js": ("text/plain", "inline"),
        "chart.svg": ("image/svg+xml", "inline"),
        "page.html.gz": ("application/octet-stream", "attachment"),
        os.fsdecode(b'caf\xe9"\n.bin'): ("application/octet-stream", "attachment"),
    }
    (folder / "in").mkdir(parents=True)
    for name in files:
        (folder / name).write_bytes(os.fsencode(name))
    (folder / "link").symlink_to(piply.state / "token")
    (folder / "linked").symlink_to(piply.state)
    client = serve()

    links = [href for href in Read(client, "/runs/a").values("href") if "/artifacts/" in href]
    answers = {os.fsdecode(answer.content): answer.headers for answer in map(client.get, links)}

    assert len(links) == len(files) + 1  # and run_results.json
    for name, expected in files.items():
        headers = answers[name]
        assert tuple(headers[f"Content-{each}"].split(";")[0] for each in ("Type", "Disposition")) == expected
        assert headers["Content-Security-Policy"].startswith("sandbox allow-scripts allow-downloads;")
    for path in (
        "link",
        "linked/token",
        "%2e%2e/%2e%2e/%2e%2e/token",
        f"{piply.state}/token",
        "in",
        "",
        "%00",
    ):
        assert client.get(f"/runs/{run}/artifacts/{path}").status_code == 404, path
