CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    pipeline_id TEXT NOT NULL,
    definition TEXT NOT NULL REFERENCES definitions,
    revision INTEGER NOT NULL,
    commit_id TEXT,
    trigger TEXT NOT NULL,
    by_person INTEGER NOT NULL, -- starts even while its pipeline is paused or disabled
    scheduled_for REAL,
    logical_time REAL NOT NULL,
    try_number INTEGER NOT NULL,
    retry_of TEXT,
    parent_run_id TEXT,
    tenant_id TEXT,
    inputs TEXT NOT NULL,
    owner TEXT,
    not_before REAL,
    created_at REAL NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'success', 'failed', 'cancelled', 'interrupted')),
    reason TEXT,
    cancel_reason TEXT,
    started_at REAL,
    ended_at REAL
);

-- Nothing fires twice: not a slot, not a downstream trigger, not a retry.
CREATE UNIQUE INDEX one_run_a_slot ON runs (pipeline_id, scheduled_for) WHERE trigger = 'schedule';
CREATE UNIQUE INDEX one_run_a_parent ON runs (parent_run_id, pipeline_id) WHERE trigger = 'pipeline';
CREATE UNIQUE INDEX one_active_retry ON runs (retry_of) WHERE retry_of IS NOT NULL AND ended_at IS NULL;

CREATE INDEX runs_by_pipeline ON runs (pipeline_id, number);
CREATE INDEX runs_by_status ON runs (status, number);
CREATE INDEX runs_by_definition ON runs (definition);
CREATE INDEX runs_by_tenant ON runs (tenant_id, number) WHERE tenant_id IS NOT NULL;
CREATE INDEX runs_by_earlier_try ON runs (retry_of) WHERE retry_of IS NOT NULL;
CREATE INDEX active_runs ON runs (status, pipeline_id, number) WHERE ended_at IS NULL;
CREATE INDEX active_runs_by_owner ON runs (owner) WHERE ended_at IS NULL AND owner NOT NULL;
CREATE INDEX delayed_runs ON runs (status, not_before) WHERE status = 'queued' AND not_before NOT NULL;

-- Written when the run starts. A task that the run does not select has no row.
CREATE TABLE task_runs (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    priority INTEGER NOT NULL,
    pool TEXT,
    queue TEXT,
    status TEXT NOT NULL,
    reason TEXT,
    after_failure INTEGER NOT NULL, -- skipped for a failure upstream, not for a condition
    attempt INTEGER NOT NULL,
    serial INTEGER, -- the attempt's place among all that the run has started
    change INTEGER NOT NULL, -- grows within the run, so that a watcher can ask what is new
    place TEXT, -- the executor's name for where the attempt runs
    ready_at REAL,
    started_at REAL,
    ended_at REAL,
    exit_code INTEGER,
    kept_from TEXT, -- the earlier try that did the work, and holds the logs
    details TEXT,
    earlier_attempts TEXT,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;
CREATE INDEX running_tasks ON task_runs (run) WHERE status = 'running';
CREATE INDEX tasks_for_workers ON task_runs (queue, status, run) WHERE queue NOT NULL AND ended_at IS NULL;

-- Apart from task_runs, so that reading statuses never pages through outputs.
CREATE TABLE outputs (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task_id TEXT NOT NULL,
    json TEXT,
    pickle BLOB,
    file TEXT,
    shown TEXT,
    cut INTEGER NOT NULL,
    PRIMARY KEY (run, task_id)
);
