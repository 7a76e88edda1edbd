-- How each source that the controller follows last fared.
CREATE TABLE syncs (
    source TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('folder', 'git')),
    ref TEXT,
    attempted_at REAL,
    attempted_commit TEXT,
    error TEXT, -- why the last attempt was rejected
    applied_at REAL,
    applied_revision INTEGER,
    applied_commit TEXT
) WITHOUT ROWID;
