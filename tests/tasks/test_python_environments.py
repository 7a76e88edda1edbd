import subprocess
import sys

import pytest

from piply.store.folder import StateFolder
from piply.tasks.environments import problems
from tests.driver import shell
from tests.tasks.wheels import tiny_wheel

WHERE = (
    "import sys\nprefix = lambda: sys.prefix\n\ndef version():\n    import tiny\n    return tiny.VERSION\n"
)


@pytest.fixture
def wheels(piply, tmp_path):
    """Versions 1 and 2 of the package `tiny`, and a uv that looks nowhere else."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    for version in (1, 2):
        tiny_wheel(folder, f"VERSION = {version}\n", version)
    piply.env |= {"UV_FIND_LINKS": str(folder), "UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "cache")}
    piply.write("where.py", WHERE)
    return folder


def test_python_names_an_interpreter_a_virtualenv_or_a_conda_environment(piply, run_tasks, tmp_path):
    venv = tmp_path / "envs/science"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    piply.write("where.py", WHERE)
    piply.write("home/.conda/environments.txt", f"/gone/science\n{venv}\n")
    names = {"interpreter": f"{venv}/bin/python", "folder": "../envs/science", "conda": "science"}
    run = run_tasks(
        {
            **{task: {"call": "where:prefix", "python": name} for task, name in names.items()},
            "command": shell("python -c 'import sys; print(sys.prefix)'", python=str(venv)),
            "default": {"call": "where:prefix"},
            "missing": {"call": "where:prefix", "python": "python0"},
        },
        env={"HOME": str(piply.root / "home")},
    )
    assert [run.output(task) for task in (*names, "command")] == [str(venv)] * 4
    assert run.output("default") == sys.prefix
    assert "python 'python0' was not found" in run.failure("missing")


def test_a_build_is_shared_until_its_content_changes_and_outlives_a_broken_edit(piply, run_tasks, wheels):
    def run(requirement):
        piply.write("pins.txt", requirement)
        tasks = {"version": {"call": "where:version"}, "prefix": {"call": "where:prefix"}}
        outcome = run_tasks(tasks, python={"requirements": "requirements.txt"})
        return outcome.output("version"), outcome.output("prefix")

    piply.write("requirements.txt", "").write_bytes("-r pins.txt\r\n".encode("utf-16"))
    folder = StateFolder(piply.state)
    first, second = run("tiny==1"), run("tiny==2")
    assert (first[0], second[0]) == (1, 2)
    assert len(list(piply.state.glob("environments/*/pyvenv.cfg"))) == 2

    assert run("tiny==3") == second
    problem = problems(folder)[0]
    assert (problem.pipeline, problem.task) == ("flow", "prefix")
    assert "tiny==3" in problem.message
    assert "The last good environment is used" in problem.message
    assert problem.message in piply("status", exit=None).stdout
    assert problems(folder, definitions={}) == []

    (wheels / "tiny-1-py3-none-any.whl").unlink()
    assert run("tiny==1") == first
    assert problems(folder) == []


def test_a_task_fails_if_it_never_had_a_good_build(run_tasks, wheels):
    run = run_tasks(
        {
            "good": shell(
                "python -c 'import tiny; print(tiny.VERSION)'", python={"requirements": ["tiny<2"]}
            ),
            "bad": {"call": "where:version", "python": {"requirements": ["tiny==9"]}},
        }
    )
    assert run.output("good") == "1"
    assert "cannot build the Python environment" in run.failure("bad")
