-- The marks of log $1. One that is new has those of no epoch: $2.
WITH added AS (
  INSERT INTO watcher_logs VALUES ($1, 0, $2, $2) ON CONFLICT DO NOTHING
  RETURNING epoch, trimmed, copied
)
SELECT * FROM added
UNION ALL
SELECT epoch, trimmed, copied FROM watcher_logs WHERE log = $1
