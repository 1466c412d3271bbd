-- Moves log $1 from epoch $2 and `copied` $3 to the marks $4, $5 and $6. With that, it drops the
-- entries after $7 if that is given, and adds those of $8, $9 and $10. Returns the new `trimmed`.
-- If the log is not where the caller saw it, nothing changes and no row is returned.
WITH moved AS (
  UPDATE watcher_logs SET epoch = $4, trimmed = greatest(trimmed, $5), copied = $6
  WHERE log = $1 AND epoch = $2 AND copied = $3
  RETURNING trimmed
), dropped AS (
  DELETE FROM watcher_entries WHERE log = $1 AND position > $7 AND EXISTS (SELECT FROM moved)
), added AS (
  INSERT INTO watcher_entries
  SELECT $1, position, to_timestamp(millis / 1000.0), fields
  FROM moved, unnest($8, $9, $10) AS entry (position, millis, fields)
)
SELECT trimmed FROM moved
