-- Of log $1's oldest $3 entries, drops those that are older than $2 seconds or before a hole.
-- Returns the new `trimmed`, and how many went.
WITH oldest AS (
  SELECT position, logged_at FROM watcher_entries WHERE log = $1 ORDER BY position LIMIT $3
), due AS (
  SELECT max(position) AS position FROM oldest WHERE logged_at < now() - make_interval(secs => $2)
), moved AS (
  UPDATE watcher_logs SET trimmed = due.position FROM due
  WHERE log = $1 AND trimmed < due.position
  RETURNING trimmed
), mark AS (
  SELECT greatest(trimmed, (SELECT trimmed FROM moved)) AS trimmed FROM watcher_logs WHERE log = $1
), dropped AS (
  -- A list, because for a range with an unknown end the planner would scan the whole table.
  DELETE FROM watcher_entries
  WHERE log = $1
    AND position = ANY (ARRAY(SELECT position FROM oldest, mark WHERE position <= trimmed))
  RETURNING 1
)
SELECT trimmed, (SELECT count(*) FROM dropped) FROM mark
