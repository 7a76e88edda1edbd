-- A row outlives its sensor and its pipeline, so that either goes on where it stopped if it comes back.
CREATE TABLE sensors (
    number INTEGER PRIMARY KEY,
    pipeline TEXT NOT NULL,
    name TEXT NOT NULL,
    declared TEXT NOT NULL, -- the digest of its location as written
    declared_at REAL, -- when that was applied, until a baseline is taken there
    location TEXT, -- the digest of where the cursor was read
    cursor TEXT, -- JSON. It moves in the transaction that queues its runs
    baseline_at REAL,
    fired_at REAL,
    UNIQUE (pipeline, name)
);

-- A row a file, so that one drop into a full folder is one small write.
CREATE TABLE sensor_files (
    sensor INTEGER NOT NULL REFERENCES sensors ON DELETE CASCADE,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    modified REAL NOT NULL,
    changed REAL NOT NULL,
    access INTEGER NOT NULL,
    PRIMARY KEY (sensor, path)
) WITHOUT ROWID;

CREATE INDEX pipelines_with_sensors ON pipelines (name) WHERE sensor_count > 0;
