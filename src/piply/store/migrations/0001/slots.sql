-- How far each schedule has come. It moves in the transaction that queues or misses its slots.
CREATE TABLE schedules (
    pipeline TEXT PRIMARY KEY,
    schedule TEXT NOT NULL, -- as it has stood since settled_until, and so has the hold
    hold TEXT, -- why its slots are being skipped
    held_until REAL,
    settled_until REAL NOT NULL, -- every slot up to here has a run, or a row in missed_slots
    caught_up_to REAL NOT NULL, -- the runs of slots up to here are catch-up, and give way to none
    next_slot REAL -- NULL while it is held with no end
) WITHOUT ROWID;
CREATE INDEX schedules_by_next_slot ON schedules (next_slot) WHERE next_slot IS NOT NULL;

-- Slots in a row that did not run, for one reason.
CREATE TABLE missed_slots (
    number INTEGER PRIMARY KEY,
    pipeline TEXT NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    count INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX missed_slots_by_pipeline ON missed_slots (pipeline, number);

CREATE INDEX runs_by_slot ON runs (pipeline_id, scheduled_for) WHERE scheduled_for IS NOT NULL;
CREATE INDEX unobserved_pipelines ON pipelines (name) WHERE observed_generation != generation;
CREATE INDEX pauses_by_end ON pauses (until) WHERE until IS NOT NULL;
