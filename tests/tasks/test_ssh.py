import shlex

from tests.driver import eventually, is_alive, manifest
from tests.servers import free_port


def remote(sshd, command, **keys):
    login = {key: getattr(sshd, key) for key in ("host", "port", "user", "key_file", "ssh_binary")}
    return {"type": "ssh", **login, "command": command, **keys}


def test_the_remote_command_gives_its_output_and_exit_code(run_tasks, sshd):
    run = run_tasks(
        {
            "where": remote(sshd, 'cat; echo noise >&2; echo "${SSH_CONNECTION##* }" # a comment'),
            "fails": remote(sshd, "echo partial; exit 7"),
            "syntax": remote(sshd, "if then"),
            "probe": {key: value for key, value in remote(sshd, "").items() if key != "command"},
        }
    )
    assert run.output("where") == str(sshd.port)
    assert sorted(run.log("where").split()) == [str(sshd.port), "noise"]
    assert run.run["tasks"]["fails"]["exit_code"] == 7
    assert run.failure("syntax")
    assert run.output("probe") == "piply-ssh-ok"


def test_each_failure_is_one_clear_line(run_tasks, sshd):
    run = run_tasks(
        {
            "unknown_host": remote(sshd, "true", ssh_binary=sshd.stranger_binary),
            "wrong_key": remote(sshd, "true", key_file=sshd.key_file.replace("user_key", "host_key")),
            "no_key": remote(sshd, "true", key_file="missing.pem"),
            "refused": remote(sshd, "true", port=free_port()),
            "option": remote(sshd, "true", user="{who}"),
        },
        "--param=who=-v",
    )
    assert "Host key verification failed" in run.failure("unknown_host")
    assert "Permission denied" in run.failure("wrong_key")
    assert "missing.pem does not exist" in run.failure("no_key")
    assert "Connection refused" in run.failure("refused")
    assert "'-v' is not a valid ssh user" in run.failure("option")


def test_cancelling_ends_the_whole_remote_tree(piply, sshd):
    piply.write(
        "tree.sh",
        """
        sleep 600 & echo $! >> pids
        (trap '' TERM; exec sleep 600) & echo $! >> pids
        perl -e 'setpgrp; open F, ">>pids"; print F "$$\\n"; close F; sleep 600' &
        trap 'echo tidied > farewell; exit' TERM
        echo $$ >> pids
        wait
        """,
    )
    task = remote(sshd, f"cd {shlex.quote(str(piply.root))} && sh tree.sh", kill_grace_period=1)
    piply.apply(manifest("flow", tasks={"tree": task}))
    waiting = piply.spawn("run", "flow")
    pids = eventually(lambda: len(found := piply.read("pids").split()) == 4 and found)
    piply("cancel", piply.json("runs")[0]["id"])
    waiting.communicate()
    eventually(lambda: not any(map(is_alive, pids)))
    assert piply.read("farewell") == "tidied\n"
