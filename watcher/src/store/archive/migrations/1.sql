-- A position is fixed-width hex, so positions compare as text.

-- The archive holds every entry of a log after `trimmed`, up to `copied`.
CREATE TABLE watcher_logs (
  log text PRIMARY KEY,
  -- The latest epoch whose copier has been here. It fences the copiers of earlier ones.
  epoch bigint NOT NULL,
  trimmed text COLLATE "C" NOT NULL,
  copied text COLLATE "C" NOT NULL
);

-- An entry of Redis's stream: some events of one topic, or a gap marker.
CREATE TABLE watcher_entries (
  log text COLLATE "C" NOT NULL,
  -- That of its last event.
  position text COLLATE "C" NOT NULL,
  logged_at timestamptz NOT NULL,
  -- Names and values in turn, each after its length in four big-endian bytes.
  fields bytea NOT NULL,
  PRIMARY KEY (log, position)
);
