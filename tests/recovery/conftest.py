import pytest

from tests.driver import gate, manifest, shell


@pytest.fixture
def flow(piply):
    """`flow` waits at the gate `long`, then uses that task's output. `quick` just succeeds."""
    tasks = {
        "long": shell(f"echo $PPID > supervisor; echo x >> starts; {gate('long')}; echo made"),
        "next": shell("echo {outputs.long} >> next", "long"),
    }
    piply.apply(manifest("flow", tasks=tasks), manifest("quick", tasks={"a": shell("echo done")}))

    def ends_well(controller):
        piply.write("long.open", "")
        run = controller.finished("flow")
        return (run["status"], piply.read("starts"), piply.read("next")) == ("success", "x\n", "made\n")

    return ends_well
