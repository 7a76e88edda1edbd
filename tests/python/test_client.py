import json

import pytest

import piply as api
from piply import Client, Pipeline, Task
from tests.driver import gate, manifest, shell


@pytest.mark.parametrize("remote", [False, True], ids=["local", "http"])
def test_a_client_applies_diffs_runs_and_reads(piply, remote):
    tasks = {"say": shell("echo {word}"), "check": shell("test {outputs.say} = yes", "say")}
    piply.write("m/p.yaml", manifest("p", tasks=tasks) + manifest("waits", tasks={"a": shell(gate("a"))}))
    controller = remote and piply.start()

    with Client(controller.url, token=controller.token) if remote else Client() as client:
        assert [change["action"] for change in client.diff("m")["changes"]] == ["created"] * 2
        assert client.status()["pipelines"] == 0
        assert client.apply("m")["resources"][0] == {"resource": "pipeline/p", "action": "created"}
        assert not client.diff("m")["changed"]
        assert [step.command for step in client.plan("p", select="say", params={"word": "x"})] == ["echo x"]

        report = client.run("p", params={"word": "no"})
        assert (report.status, report["say"].output, report["check"].attempts) == ("failed", "no", 1)
        assert client.status("p")["last_run"]["id"] == client.runs("p")[0]["id"] == report.run_id
        queued = client.run("p", params={"word": "yes"}, wait=False)
        assert client.wait(queued.run_id).ok
        assert client.cancel(client.run("waits", wait=False).run_id).status == "cancelled"

        objects = Pipeline("objects", [Task("parse", json.loads, args=['{"a": [1]}'])])
        client.apply(objects)
        assert client.run(objects)["parse"].output == {"a": [1]}

        with pytest.raises(api.NotFoundError, match="Did you mean 'waits'"):
            client.run("wait")
        with pytest.raises(api.InputError, match="needs a value for 'word'"):
            client.run("p")
        with pytest.raises(api.ConflictError, match="revision"):
            client.apply("m", if_revision=0)
        piply.write("m/p.yaml", manifest("p", tasks={"say": shell("true", "nobody")}))
        with pytest.raises(api.ManifestError, match=r"m/p\.yaml:\d+"):
            client.apply("m")

    if remote:
        with (
            Client(controller.url, token="wrong") as stranger,
            pytest.raises(api.PiplyError, match="refused"),
        ):
            stranger.run("p")
