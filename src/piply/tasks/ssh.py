"""The `ssh` type: a command on another machine, through the system's own client."""

import math
import re
import shlex

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.supervisor.protocol import Command
from piply.tasks.host import HostScope
from piply.tasks.launch import CONNECT_SECONDS, GRACE_SECONDS, Launch, existing_file

# ssh hands both names to a shell if the user's configuration has a ProxyCommand.
_NAME = re.compile(r"[\w:\[][\w.:%@\[\]-]*")

# This line passes through the login shell, whichever that is. The script itself comes on stdin.
_READ_SCRIPT = """exec sh -c 'case "$SHELL" in */bash) exec "$SHELL" -s;; esac; exec sh -s'"""

# sshd leaves a command running when its client dies; all that the command sees is the end of stdin.
# So a watcher waits for that, then ends the session's process group and the descendants that left it.
# The braces make the shell read all of this before it runs any.
_WATCHED = """{
exec 3<&0 </dev/null
(exec 3<&-; eval %(script)s) &
job=$!
(
  trap '' TERM HUP
  read -r _ <&3
  strays=$(ps -A -o pid= -o ppid= -o pgid= | awk -v job="$job" '
    { parent[$1] = $2; group[$1] = $3 }
    END { for (pid in parent) {
      for (up = pid; up > 1 && up != job; up = parent[up]) ;
      if (up == job && group[pid] != group[job]) print pid
    } }')
  kill -TERM 0 $strays
  sleep %(grace)d
  kill -KILL $strays 0
) >/dev/null 2>&1 &
watcher=$!
wait "$job"
status=$?
{ kill -KILL "$watcher"; wait "$watcher"; } 2>/dev/null
exit "$status"
}
"""


def action(launch: Launch) -> Command:
    task, scope = launch.task, launch.scope
    script = scope.remote_shell(task.get("command", "echo piply-ssh-ok"))
    grace = math.ceil(task.get("kill_grace_period", GRACE_SECONDS))
    stdin = _WATCHED % {"script": shlex.quote(script), "grace": grace}
    return Command([*client(task, scope), _READ_SCRIPT], stdin, explain=True)


def client(spec: Spec, scope: HostScope) -> list[str]:
    """ssh's command line, up to the remote command. It never asks, so an unknown host key is refused."""
    seconds = math.ceil(spec.get("connect_timeout", CONNECT_SECONDS))
    binary = scope.text(spec.get("ssh_binary", "ssh"))
    argv = [str(scope.path(spec["ssh_binary"])) if "/" in binary else binary, "-T"]
    for option in ("BatchMode=yes", f"ConnectTimeout={seconds}", "ServerAliveInterval=30"):
        argv += ["-o", option]
    if "port" in spec:
        argv += ["-p", str(spec["port"])]
    if "key_file" in spec:
        argv += ["-i", str(existing_file(scope, spec["key_file"]))]
    names = [_name(key, scope.text(spec[key])) for key in ("user", "host") if key in spec]
    return [*argv, "@".join(names)]


def _name(key: str, value: str) -> str:
    if not _NAME.fullmatch(value):
        raise InputError(f"{value!r} is not a valid ssh {key}.")
    return value
