from tests.apply.projects import actions, changes, deployment, pipeline


def test_applying_through_a_controller(piply):
    controller = piply.start()
    piply.env = {"PIPLY_SERVER": controller.url, "PIPLY_API_TOKEN": controller.token}

    def post(path, text, **query):
        return controller.http.post(path, content=text, params=query, headers=controller.authorized)

    assert post("/api/diff", pipeline("x")).json()["changes"][0]["action"] == "created"
    assert post("/api/apply", pipeline("x")).json()["revision"] == 1
    assert post("/api/apply", pipeline("y")).json()["resources"] == [
        {"resource": "pipeline/y", "action": "created"}
    ]
    assert post("/api/apply", pipeline("x"), source="ci").status_code == 409
    assert post("/api/apply", "kind: [").status_code == 422

    piply.write("m/a.yaml", pipeline("a"))
    piply.write("m/b.yaml", pipeline("b") + deployment("d", "absent"))
    assert "m/b.yaml:12: there is no template" in piply("apply", "-f", "m", "--source", "ci", exit=1).stderr
    piply.write("m/b.yaml", pipeline("b"))
    piply("apply", "-f", "m", "--source", "ci")
    assert "pipeline/b pruned" in piply("diff", "-f", "m/a.yaml", "--source", "ci", exit=1).stdout
    assert changes(piply("apply", "-f", "m/a.yaml", "--source", "ci")) == {"pipeline/b": "pruned"}

    assert actions(piply("rollback")) == {"pipeline/b": "created"}
    assert controller.post("/api/delete", resources=["pipeline/x"])["revision"] == 6
    assert controller.get("/api/revisions", limit=2)[1]["source"] == "rollback to 3"
    assert controller.get("/api/revisions/4")["changes"][0]["resource"] == "pipeline/b"
    assert [each["metadata"]["name"] for each in controller.get("/api/export")] == ["a", "b", "y"]
    assert "local only" in piply("export", "--reveal", exit=1).stderr
