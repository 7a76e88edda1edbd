from tests.driver import shell


def test_matches_are_kept_with_each_run_and_attempt(piply, run_tasks):
    piply.write("out/deep/[x].txt", "literal")
    piply.write("out/deep/x.txt", "wildcard")
    piply.write("out/deep/.env", "hidden")
    tasks = {
        "make": shell(
            "echo try >> tries; cp tries out/report.csv; test $(wc -l < tries) -gt 1",
            artifacts=["out/*.csv", "out/deep/{name}.txt", "nothing/*"],
            retry={"attempts": 1},
        ),
        "folder": shell("echo note > {artifacts_dir}/note.txt", artifacts="out/deep"),
    }
    first = run_tasks(tasks, "--param=name=[x]")
    second = run_tasks(tasks, "--param=name=[x]")

    def kept(run):
        listed = piply.json("artifacts", run.id)
        return {
            item["path"]: piply.read(item["file"]) for item in listed if item["path"] != "run_results.json"
        }

    assert kept(first) == {
        "folder/out/deep/[x].txt": "literal",
        "folder/out/deep/x.txt": "wildcard",
        "make/out/deep/[x].txt": "literal",
        "make/out/deep/[x].2.txt": "literal",
        "make/out/report.csv": "try\n",
        "make/out/report.2.csv": "try\ntry\n",
        "note.txt": "note\n",
    }
    assert kept(second)["make/out/report.csv"] == "try\ntry\ntry\n"
    assert "make/out/report.csv" in piply("artifacts", second.id).stdout
    assert "nope" in piply("artifacts", "nope", exit=1).stderr
