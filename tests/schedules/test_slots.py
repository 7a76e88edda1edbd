"""History, time and policy: which slots run, and which are missed. Times are minutes from a midnight."""

import pytest

from piply.cli.apply import apply_quietly
from piply.controller.schedules import Schedules
from piply.operations import pauses, schedules
from piply.operations.times import epoch
from piply.runner.slots import LARGEST_CATCHUP
from piply.store import events, pipelines, runs, slots
from tests.driver import manifest, shell

MIDNIGHT = epoch("2030-01-01T00:00:00Z")


class World:
    """One pipeline `job` that is due every ten minutes, and a controller that never starts its runs."""

    def __init__(self, piply, clock):
        self.piply, self.clock = piply, clock
        self.project = piply.project(clock=clock)
        self.at(1).restart()

    def at(self, minute):
        self.clock.now = MIDNIGHT + minute * 60
        return self

    def apply(self, name="job", command="true", pipeline=None, **schedule):
        schedule = schedule if "cron" in schedule else {"every": "10m", **schedule}
        text = manifest(name, schedule=schedule, tasks={"work": shell(command)}, **pipeline or {})
        apply_quietly(self.project, self.piply.write("pipelines.yaml", text), silent=True)
        return self

    def restart(self):
        self.controller = Schedules(self.project)
        return self

    def tick(self, *minutes):
        for minute in minutes:
            self.at(minute)
            while (self.controller.reconcile(self.clock()) or float("inf")) <= self.clock():
                pass
        return self

    def mark(self, status):
        db = self.project.db
        with db.transaction():
            for run in runs.active(db):
                if status == "running":
                    runs.start(db, run, "test", self.clock())
                else:
                    runs.end(db, run, self.clock(), status, None)
        return self

    def minutes(self, where="TRUE"):
        found = self.project.db.column(f"SELECT scheduled_for FROM runs WHERE {where} ORDER BY number")
        return [(slot - MIDNIGHT) / 60 for slot in found]

    def alive(self):
        return self.minutes("ended_at IS NULL AND cancel_reason IS NULL")

    def missed(self):
        return [
            ((epoch(found["first"]) - MIDNIGHT) / 60, found["count"])
            for found in reversed(schedules.missed(self.project, "job"))
        ]

    def events(self, reason):
        return [event for event in events.newest(self.project.db, limit=100) if event.reason == reason]


@pytest.fixture
def world(piply, clock):
    world = World(piply, clock)
    yield world
    world.project.close()


def test_each_slot_fires_once_from_the_apply_on(world):
    world.apply().tick(1, 9.99, 10, 10, 10.5).mark("success").restart().tick(10.6, 20)
    assert (world.minutes(), world.missed()) == ([10, 20], [])
    assert slots.next_slots(world.project.db) == {"job": MIDNIGHT + 1800}
    pipeline = pipelines.get(world.project.db, "job")
    assert pipeline.observed_generation == pipeline.generation


@pytest.mark.parametrize("restarted", [True, False], ids=["downtime", "sleep"])
@pytest.mark.parametrize(
    ("catchup", "fired", "missed"),
    [("latest", [40], [(10, 3)]), ("none", [], [(10, 4)]), ("all", [10, 20, 30, 40], [])],
)
def test_catchup(world, restarted, catchup, fired, missed):
    world.apply(catchup=catchup).tick(1)
    (world.restart() if restarted else world).tick(45)
    assert (world.minutes(), world.missed()) == (fired, missed)
    assert [event.type for event in world.events("SlotMissed")] == ["Warning"] * len(missed)
    assert world.tick(50).alive() == [*fired, 50]


@pytest.mark.parametrize(
    ("overlap", "limit", "alive", "missed"),
    [
        ("queue", 1, [10, 40], [(20, 2)]),
        ("skip", 1, [10], [(20, 3)]),
        ("replace", 1, [40], [(10, 3)]),
        ("queue", 2, [10, 20, 40], [(30, 1)]),
        ("skip", 2, [10, 20], [(30, 2)]),
        ("replace", 2, [30, 40], [(10, 2)]),
    ],
)
def test_overlap(world, overlap, limit, alive, missed):
    world.apply(overlap=overlap, pipeline={"max_concurrent_runs": limit}).tick(1)
    world.tick(10).mark("running").tick(20, 30, 40)
    assert (world.alive(), world.missed()) == (alive, missed)
    assert len(world.events("SlotMissed")) == 1


@pytest.mark.parametrize("overlap", ["queue", "replace"])
def test_catch_up_and_backfill_runs_give_way_to_nothing(world, overlap):
    world.apply(catchup="all", overlap=overlap).tick(25)
    schedules.backfill(world.project, "job", "2030-01-01T00:00", "2030-01-01T00:00")
    assert world.tick(30, 40).alive() == [10, 20, 0, 40]


def test_a_long_downtime_is_one_range(world):
    world.apply(cron="* * * * *", timezone="Europe/Berlin").tick(1_000_001.5)
    assert (world.minutes(), world.missed()) == ([1_000_001], [(2, 999_999)])


def test_a_long_catch_up_comes_in_batches_and_has_a_limit(world):
    world.apply(catchup="all").at(10 * (LARGEST_CATCHUP + 7) + 5)
    assert world.controller.reconcile(world.clock()) <= world.clock()
    assert world.missed() == [(10, 7)]
    assert world.minutes()[0] == 80
    assert len(world.minutes()) < 1000


def test_a_clock_that_goes_back_a_little_doubles_nothing(world):
    world.apply().tick(1, 10).mark("success").tick(20).mark("success").tick(5, 10, 20, 30)
    assert (world.minutes(), world.missed()) == ([10, 20, 30], [])


def test_a_clock_that_was_far_ahead_neither_stalls_nor_doubles(world):
    world.apply().tick(1, 10).mark("success").tick(1000).mark("success").tick(5, 10, 20)
    assert world.minutes() == [10, 1000, 20]
    assert len(world.events("ClockWentBack")) == 1
    assert world.controller.reconcile(world.clock()) <= world.clock() + 1


def test_an_edited_schedule_fires_nothing_from_before(world):
    world.apply(catchup="all").at(35).apply(every="15m", catchup="all")
    assert (world.minutes(), world.missed()) == ([], [(10, 3)])
    assert world.tick(36, 45).minutes() == [45]


def test_another_edit_leaves_owed_slots_to_the_next_controller(world):
    world.apply(catchup="all").at(35).apply(command="echo new", catchup="all")
    assert world.minutes() == []
    assert (world.tick(36).minutes(), world.missed()) == ([10, 20, 30], [])


def test_a_pruned_pipeline_fires_nothing_for_its_absence(world):
    world.apply(catchup="all").at(15).apply("other", cron="@yearly").tick(25).at(35).apply(catchup="all")
    assert (world.tick(36, 40).minutes(), world.missed()) == ([40], [(10, 1)])


HOLDS = {
    "operator": (lambda w: pauses.pause(w.project, "job"), lambda w: pauses.resume(w.project, "job")),
    "timed": (lambda w: pauses.pause(w.project, "job", duration="30m"), lambda w: None),
    "declared": (
        lambda w: w.apply(catchup="all", pipeline={"paused": True}),
        lambda w: w.apply(catchup="all"),
    ),
    "parked": (
        lambda w: w.apply(catchup="all", pipeline={"enabled": False}),
        lambda w: w.apply(catchup="all"),
    ),
}


@pytest.mark.parametrize("watched", [(), (10, 20, 30)], ids=["no controller", "controller"])
@pytest.mark.parametrize("hold", HOLDS)
def test_paused_slots_are_skipped_for_good(world, hold, watched):
    begin, end = HOLDS[hold]
    begin(world.apply(catchup="all").at(5))
    world.tick(*watched)
    assert world.at(31).missed() == [(10, 3)]
    end(world.at(35))
    world.restart().tick(55)
    assert (world.minutes(), world.missed(), world.events("SlotMissed")) == ([40, 50], [(10, 3)], [])


def test_pausing_after_downtime_starts_nothing_and_says_what_was_lost(world):
    pauses.pause(world.apply(catchup="all").at(25).project, "job")
    assert (world.minutes(), world.missed()) == ([], [(10, 2)])
    assert len(world.events("SlotMissed")) == 1


def test_a_timed_pause_ends_on_record(world):
    pauses.pause(world.apply(cron="@yearly").project, "job", "a migration", "2m")
    assert not world.tick(2.9).events("Resumed")
    assert len(world.tick(3, 4).events("Resumed")) == 1
    assert "for 2m: a migration" in world.events("Paused")[0].message
