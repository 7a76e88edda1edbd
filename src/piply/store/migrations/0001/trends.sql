-- Ended runs by quarter of an hour, which fits every time zone. Reading a week costs the same however busy it was.
CREATE TABLE activity (
    quarter INTEGER PRIMARY KEY,
    ended INTEGER NOT NULL,
    failed INTEGER NOT NULL
);

CREATE TRIGGER count_activity AFTER UPDATE OF ended_at ON runs
WHEN old.ended_at IS NULL AND new.ended_at IS NOT NULL
BEGIN
    INSERT INTO activity VALUES (CAST(new.ended_at / 900 AS INTEGER), 1, new.status IN ('failed', 'interrupted'))
    ON CONFLICT DO UPDATE SET ended = ended + 1, failed = failed + excluded.failed;
END;
