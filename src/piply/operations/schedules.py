"""A schedule's future, the slots that it missed, and runs for its past."""

import json
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan import parameters, schedule
from piply.plan.usage import TENANT
from piply.runner.slots import held_slots
from piply.runner.submit import named_tenant, submit
from piply.store import pipelines, slots
from piply.tasks import queries

MOST_UPCOMING = 10_000
LARGEST_BACKFILL = 10_000
_YEARS = range(1900, 9000)


class MissedSlots(TypedDict):
    first: str
    last: str
    count: int
    paused: bool
    reason: str


class BackfillSlot(TypedDict):
    scheduled_for: str
    run_id: str | None
    """The run that was queued, or the one that the slot was skipped for."""
    skipped: str | None


def upcoming(project: Project, pipeline_id: str, start: str | None = None, count: int = 5) -> list[str]:
    """The next slots of a pipeline's schedule, in its time zone, whether or not it is paused."""
    if not 1 <= count <= MOST_UPCOMING:
        raise InputError(f"the count must be from 1 to the limit of {MOST_UPCOMING:,}, not {count}")
    pipeline = pipelines.get(project.db, pipeline_id)
    if not pipeline.schedule:
        raise InputError(f"pipeline '{pipeline_id}' has no schedule. Add one in {pipeline.file}.")
    spec = json.loads(pipeline.schedule)
    zone = ZoneInfo(spec["timezone"])
    instant = project.clock() if start is None else _instant(start, zone)
    return [_local(slot, zone) for slot in schedule.upcoming(spec, instant, count)]


def missed(project: Project, pipeline_id: str, limit: int = 50) -> list[MissedSlots]:
    """The slots that did not run and why, as ranges, newest first."""
    if limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    db = project.db
    with db.snapshot():
        pipelines.get(db, pipeline_id, pruned_too=True)
        cursor = slots.cursor(db, pipeline_id)
        ranges = [cursor and held_slots(cursor, project.clock()), *slots.missed(db, pipeline_id, limit)]
    return [
        MissedSlots(first=iso(first), last=iso(last), count=count, paused=bool(paused), reason=reason)
        for _, first, last, count, paused, reason in filter(None, ranges)
    ][:limit]


def backfill(
    project: Project,
    pipeline_id: str,
    start: str,
    end: str,
    params: dict[str, str] | None = None,
    tenant_id: str | None = None,
    rerun: bool = False,
    dry_run: bool = False,
) -> list[BackfillSlot]:
    """Queue a run for each past slot from `start` to `end`, both included; a day, without a schedule."""
    db = project.db
    with db.snapshot() if dry_run else db.transaction():
        now = project.clock()
        pipeline = pipelines.get(db, pipeline_id)
        definition = pipelines.definition(db, pipeline.definition)
        given = params or {}
        tenant = named_tenant(tenant_id, given) or definition.get("tenant")
        queried = queries.required(project.folder, definition, pipeline.commit_id)
        parameters.accept(definition, given, TENANT if tenant else (), queried)
        spec = definition.get("schedule") or {"cron": "@daily", "timezone": definition["timezone"]}
        zone = ZoneInfo(spec["timezone"])
        period = _period(spec, _instant(start, zone), _instant(end, zone, end_of_day=True), now)
        queue = partial(submit, db, pipeline, now, "backfill", by_person=True, params=given, tenant_id=tenant)

        def fill(slot: float) -> BackfillSlot:
            if not rerun and (covering := slots.covering_run(db, pipeline_id, slot, tenant)):
                run_id, status = covering
                why = "it already succeeded" if status == "success" else f"it is {status}"
                return BackfillSlot(scheduled_for=_local(slot, zone), run_id=run_id, skipped=why)
            queued = None if dry_run else queue(scheduled_for=slot).id
            return BackfillSlot(scheduled_for=_local(slot, zone), run_id=queued, skipped=None)

        return list(map(fill, period))


def _period(spec: Spec, start: float, end: float, now: float) -> Iterable[float]:
    if start > end:
        raise InputError("the backfill ends before it starts: swap --from and --to")
    if start > now:
        raise InputError("the backfill starts in the future, and only slots that have passed can be filled")
    period = schedule.between(spec, schedule.just_before(start), min(end, now))
    if len(period) > LARGEST_BACKFILL:
        raise InputError(
            f"that is {len(period):,} slots, past the limit of {LARGEST_BACKFILL:,} for one backfill. "
            "Fill a shorter period at a time."
        )
    return period


def _instant(text: str, zone: ZoneInfo, *, end_of_day: bool = False) -> float:
    """A date or a time, on the schedule's calendar unless it has an offset."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date like 2026-05-26 or a time like 2026-05-26T14:30") from None
    if moment.year not in _YEARS:
        raise InputError(f"{text!r} is not in the years {_YEARS[0]} to {_YEARS[-1]}")
    if end_of_day and _is_date(text):
        return schedule.just_before(datetime.combine(moment + timedelta(days=1), time(), zone).timestamp())
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False


def _local(slot: float, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(slot, zone).isoformat()
