"""The pages in Chromium."""

import re

from playwright.sync_api import expect

from tests.driver import gate, manifest, shell
from tests.web.reading import SECTIONS


def test_a_run_is_followed_live(piply, page):
    steps = f"seq 200; {gate('one')}; printf '\\033[31mhalfway\\n'; {gate('two')}; echo done"
    piply.apply(manifest("a", tasks={"work": shell(steps), "last": shell("echo bye", "work")}))
    controller = piply.start()
    page.goto(f"{controller.url}/pipelines")
    page.get_by_label("Label selector").fill("half typed")

    run = controller.post("/api/pipelines/a/run")
    expect(page.locator("#pipeline-a .badge")).to_have_text("running")
    expect(page.get_by_label("Label selector")).to_have_value("half typed")
    expect(page.get_by_label("Label selector")).to_be_focused()

    page.goto(f"{controller.url}/runs/{run['id']}?task=work")
    page.evaluate("window.neverReloaded = true")
    piply.write("one.open", "")
    expect(page.locator(".log .fg1")).to_have_text("halfway")
    assert page.locator(".log").evaluate("log => log.scrollTop > 0 && isAtEnd(log)")
    page.locator(".log").evaluate("log => log.scrollTop = 0")
    expect(page.get_by_label("Follow")).not_to_be_checked()

    piply.write("two.open", "")
    expect(page.locator(".dag .success")).to_have_count(2)
    expect(page).to_have_title(re.compile("a success"))
    expect(page.locator(".log > div").last).to_have_text("done")
    assert page.locator(".log").evaluate("log => log.scrollTop") == 0

    page.get_by_label("Find in this log").fill("177")
    page.locator(".hit").click()
    expect(page.locator(".sought")).to_have_text("177")
    page.locator(".dag a").last.press("Enter")
    expect(page.locator(".log")).to_have_text("bye")
    expect(page.get_by_label("Find in this log")).to_have_value("")
    page.go_back()
    expect(page.locator(".sought")).to_have_text("177")
    assert page.evaluate("window.neverReloaded")

    piply("stop")
    expect(page.get_by_text("piply does not answer")).to_be_visible()
    piply.start("--port", controller.url.rpartition(":")[2])
    expect(page.get_by_text("piply does not answer")).to_be_hidden()


def test_the_keyboard_and_what_the_browser_remembers(piply, page):
    tasks = {"t": shell("true")}
    piply.apply(manifest("alpha", schedule="0 20 1 1 *", tasks=tasks), manifest("beta", tasks=tasks))
    piply.start()
    page.goto(piply.controllers[0].url)
    expect(page.locator(".legend")).to_contain_text("Asia/Tokyo")

    page.keyboard.type("gp")
    expect(page.locator(".pipelines > li")).to_have_count(2)
    page.wait_for_load_state()
    page.keyboard.type("/bet")
    expect(page.locator(".pipelines .name")).to_have_text(["beta"])
    page.get_by_role("button", name="List").click()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator(".pipelines .name")).to_have_text(["beta"])
    expect(page.get_by_role("button", name="List")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".pipelines")).to_have_css("display", "block")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")

    for keys in (["ArrowDown", "Enter"], ["Enter"]):
        page.keyboard.press("Control+k")
        page.keyboard.type("alp")
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator(".palette")).to_be_hidden()
    expect(page.locator("h1")).to_have_text("alpha")
    assert page.evaluate("navigator.clipboard.readText()") == "piply run alpha"
    expect(page.locator("#schedule time").first).to_have_text(re.compile(r"2 Jan( \d{4})?, 05:00$"))
    assert page.evaluate("full(Date.parse('2001-02-03T04:05:06Z'))") == "3 Feb 2001, 13:05:06"
    page.get_by_text("piply pause alpha").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "piply pause alpha"


def test_every_page_fits_a_phone_and_only_reads_from_piply(piply, serve, page):
    name = "a_very_long_name_" * 5
    essay = "word " * 2000
    tasks = {name: shell(f"echo {name * 3}; exit 1", title=essay)}
    piply.apply(manifest(name, labels={"team": "x" * 60}, title=essay, description=essay, tasks=tasks))
    piply("run", name, "--param", f"text={essay}", "--tenant", name, exit=1)
    piply("pause", name, "--reason", essay[:1000])
    url, asked = str(serve().base_url), set()
    page.on("request", lambda request: asked.add((request.method, request.url.startswith(url))))
    page.set_viewport_size({"width": 360, "height": 700})

    for path in [*SECTIONS, f"/pipelines/{name}", f"/runs/{name}", "/logs?q=long"]:
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        tallest = "Math.max(0, ...[...document.querySelectorAll('header, dd, li')].map(e => e.offsetHeight))"
        assert page.evaluate(tallest) < 700, path
        assert page.locator(".icon.mark:not([aria-label])").count() == 0

    page.goto(f"{url}/nowhere")
    page.evaluate("load()")
    expect(page.get_by_text("piply does not answer")).to_be_hidden()
    assert asked == {("GET", True)}


def test_an_artifacts_script_runs_but_reaches_nothing(piply, serve, page):
    piply.write(
        "report.html",
        """<script>
        const tries = [() => fetch("/api/runs"), () => localStorage.length, () => document.cookie];
        Promise.allSettled(tries.map(async (each) => each())).then((outcomes) => {
            document.title = [origin, String(opener), ...outcomes.map((each) => each.status)];
        });
        </script>""",
    )
    piply.apply(manifest("a", tasks={"t": shell("true", artifacts="report.html")}))
    piply("run", "a")
    page.goto(f"{serve().base_url}/runs/a")

    with page.context.expect_page() as opened:
        page.get_by_text("t/report.html").click()

    expect(opened.value).to_have_title("null,null,rejected,rejected,rejected")
