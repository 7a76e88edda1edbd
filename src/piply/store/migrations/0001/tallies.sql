-- The runs of each status, so that a scrape of the metrics does not walk the history.
CREATE TABLE run_counts (
    status TEXT PRIMARY KEY,
    count INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER count_new_run AFTER INSERT ON runs
BEGIN
    INSERT INTO run_counts VALUES (new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER count_changed_run AFTER UPDATE OF status ON runs
BEGIN
    UPDATE run_counts SET count = count - 1 WHERE status = old.status;
    INSERT INTO run_counts VALUES (new.status, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER count_removed_run AFTER DELETE ON runs
BEGIN
    UPDATE run_counts SET count = count - 1 WHERE status = old.status;
END;
