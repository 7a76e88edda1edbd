"""`make`, the floor: it starts the same commands and records nothing."""

from tests.benchmarks import processes, work


class Make:
    label = "make"

    def write(self, folder, pipelines):
        tasks = pipelines[work.NAME]["tasks"]
        rules = [
            f"{task_id}: {' '.join(task.get('depends_on', []))}\n\t@{task['command']}$(info done)\n"
            for task_id, task in tasks.items()
        ]
        # Each recipe reports itself through $(info), which starts no further process.
        (folder / "Makefile").write_text(
            f".PHONY: all {' '.join(tasks)}\nall: {' '.join(tasks)}\n" + "".join(rules)
        )

    def run(self, folder):
        done = processes.run(["make", f"-j{work.PARALLEL}"], folder)
        statuses = {"success": done.output.read_bytes().count(b"done\n")}
        return work.Ran({"command": done.seconds, "run": done.seconds}, statuses)

    def log(self, folder):
        return folder / "command.out"


MAKE = Make()
