-- The marks of log $1, beside each of its entries after $2: up to $3 of them, and no more once they
-- have $4 bytes. One statement, so that marks and entries are of one instant.
SELECT epoch, trimmed, copied, position, fields
FROM watcher_logs LEFT JOIN (
  SELECT *, sum(octet_length(fields)) OVER (ORDER BY position) - octet_length(fields) AS before
  FROM (
    SELECT position, fields FROM watcher_entries
    WHERE log = $1 AND position > $2 ORDER BY position LIMIT $3
  ) AS next
) AS entry ON before < $4
WHERE log = $1
ORDER BY position
