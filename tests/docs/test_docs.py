"""The docs stay true: their commands run, their manifests validate and their links lead somewhere."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from piply.cli import COMMANDS
from tests.driver import COMMAND, REPOSITORY, eventually

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block as the paragraph before it, its language and its text."""
    return re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def run_lines(piply, lines):
    """Run lines in one shell. Each must succeed, unless its comment says that it exits 1."""
    script = [re.sub(r"(.*?) +# exits 1$", r"code=0; \1 || code=$?; test $code = 1", line) for line in lines]
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["sh", "-ec", "\n".join(["trap 'piply stop' EXIT", *script])],
        cwd=piply.root,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_tutorial_works_as_written(piply):
    lines = []
    for before, language, text in blocks(REPOSITORY / "docs/tutorial.md"):
        if language == "yaml":
            lines += [f"cat > {re.findall('`(.*)`', before)[0]} <<'END'", *text.splitlines(), "END"]
        else:
            lines += text.splitlines()

    said = run_lines(piply, lines)

    for promised in ("3 orders worth 60", "acme,us,", "asia.extract -> merge", "Did you mean 'depends_on'"):
        assert promised in said


def test_the_readme_works_as_written(piply):
    make, own = (text.splitlines() for _, language, text in blocks(PAGES[0]) if language == "sh")
    assert (own[0], own[-1]) == ("pip install .", "piply start")
    assert "extract_flow success" in run_lines(piply, [*own[1:-1], "piply start --detach --port 0"])

    demo = subprocess.run(
        [*make[0].split()[:2], "--dry-run", "ARGS="], cwd=REPOSITORY, capture_output=True, text=True
    )
    arguments = re.findall(r"piply start (.*)", demo.stdout)[0].split()
    shutil.copytree(REPOSITORY / "manifests", piply.root / "manifests")
    controller = piply.start(*arguments)
    assert len(eventually(lambda: controller.get("/api/pipelines"))) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for link in re.findall(r"]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_manifest_in_the_docs_is_valid(piply):
    examples = [
        (page.name, text)
        for page in PAGES
        for _, language, text in blocks(page)
        if language == "yaml" and re.search(r"^(apiVersion|version):", text, re.MULTILINE)
    ]
    mistakes = []
    for name, text in examples:
        for script in re.findall(r"[\w./-]+\.(?:py|sql|ipynb|sh|txt)\b|bin/\w+", text):
            if not script.startswith(("/", "..")):
                piply.write(script, "")
        result = piply("validate", "-f", "-", input=text, exit=None)
        mistakes += [f"{name}: {result.stderr}"] * bool(result.returncode)

    assert len(examples) > 20
    assert mistakes == []


def test_every_command_and_page_is_listed():
    reference, readme = (REPOSITORY / "docs/commands.md").read_text(), PAGES[0].read_text()

    assert [name for section in COMMANDS.values() for name in section if f"`{name}" not in reference] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
