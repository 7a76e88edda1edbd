-- A pipeline's failed runs since its last success.
CREATE TABLE streaks (
    pipeline TEXT PRIMARY KEY,
    failures INTEGER NOT NULL,
    since_auto_pause INTEGER NOT NULL
) WITHOUT ROWID;

-- Messages not yet delivered, one for each target. Written in the transaction of their cause.
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    message TEXT NOT NULL,
    pipeline TEXT, -- whose `notify` applies; NULL for the Workspace's
    target INTEGER NOT NULL, -- a place in that list, so that a corrected URL gets what is waiting
    tries INTEGER NOT NULL DEFAULT 0,
    due_at REAL NOT NULL
);
