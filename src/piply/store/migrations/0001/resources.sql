-- What is declared now. A deployment's key is `pipeline/NAME`, because it shares the pipelines' names.
CREATE TABLE resources (
    key TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    file TEXT NOT NULL,
    line INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    body TEXT NOT NULL -- JSON: kind, labels, annotations, spec
);

-- Files whose recorded resources are exactly what these bytes declare, and so need no parsing.
CREATE TABLE parsed_files (
    file TEXT PRIMARY KEY,
    digest TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE sources (
    name TEXT PRIMARY KEY,
    roots TEXT NOT NULL -- JSON: the path itself, and what it includes from elsewhere
) WITHOUT ROWID;

CREATE TABLE revisions (
    number INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    author TEXT NOT NULL,
    source TEXT NOT NULL,
    summary TEXT NOT NULL,
    commit_id TEXT,
    commit_author TEXT,
    commit_subject TEXT,
    checkout TEXT -- the git source's commit from this revision on, whichever source made it
);

-- Each resource as it was before a revision touched it. Undoing these, newest first, gives any earlier state.
CREATE TABLE replaced_resources (
    revision INTEGER NOT NULL, -- a move that changes nothing is filed under the revision to come
    key TEXT NOT NULL,
    source TEXT,
    file TEXT,
    line INTEGER,
    generation INTEGER,
    body TEXT, -- NULL: it did not exist
    PRIMARY KEY (revision, key)
);
