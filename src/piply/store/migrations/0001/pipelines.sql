-- Definitions never change, so a run that names one is safe from later applies.
CREATE TABLE definitions (
    digest TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- What is runnable, with the few keys that lists and reconcilers need without the whole definition.
CREATE TABLE pipelines (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    template TEXT,
    title TEXT,
    labels TEXT NOT NULL,
    definition TEXT NOT NULL REFERENCES definitions,
    generation INTEGER NOT NULL,
    observed_generation INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL,
    commit_id TEXT, -- the checkout that new runs use, if any part comes from git
    file TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    declared_paused INTEGER NOT NULL,
    max_concurrent_runs INTEGER NOT NULL,
    schedule TEXT,
    task_count INTEGER NOT NULL,
    sensor_count INTEGER NOT NULL,
    applied_at REAL NOT NULL,
    pruned_at REAL -- a pruned pipeline keeps its row, for its history
) WITHOUT ROWID;

-- An operator's pause, apart from the manifest's so that applies leave it alone.
CREATE TABLE pauses (
    pipeline TEXT PRIMARY KEY,
    reason TEXT,
    author TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL
) WITHOUT ROWID;

-- Single JSON values, such as the Workspace's spec and the controller's heartbeat.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    subject TEXT NOT NULL, -- KIND/NAME
    type TEXT NOT NULL CHECK (type IN ('Normal', 'Warning')),
    reason TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX events_by_subject ON events (subject, number);

-- What is wrong now. A row goes when its cause does.
CREATE TABLE troubles (
    subject TEXT NOT NULL, -- KIND/NAME
    reason TEXT NOT NULL,
    message TEXT NOT NULL,
    since REAL NOT NULL,
    PRIMARY KEY (subject, reason)
) WITHOUT ROWID;
