from tests.driver import manifest, shell


def test_commands_and_functions_pass_values_and_keep_secrets_off_the_disk(piply):
    piply.write(".env", "DB_PASSWORD=canary-9f3a\n")
    piply.write(
        "steps.py",
        """
        import os
        def pair(context): return {context["greet"], 1}
        def check(context):
            assert context["pair"] == {"hello", 1}
            raise ValueError(os.environ["DB_PASSWORD"])
        """,
    )
    tasks = {
        "greet": shell('echo "$DB_PASSWORD" >&2; echo hello'),
        "pair": {"path": "steps.py", "function": "pair", "depends_on": ["greet"]},
        "check": {"path": "steps.py", "function": "check", "depends_on": ["pair"]},
        "slow": shell("sleep 60", timeout="100ms"),
    }
    piply.apply(manifest("flow", tasks=tasks))

    ended = piply.run("flow", exit=1)["tasks"]

    assert (ended["check"]["reason"], ended["slow"]["reason"]) == ("ValueError: ***", "timed out after 100ms")
    files = [*(piply.state / "runs").rglob("*.log"), piply.state / "state.db"]
    assert not any(b"canary" in path.read_bytes() for path in files)
