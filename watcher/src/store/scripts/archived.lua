-- Notes the stretch that the archive holds. Trimming by age waits for its end, and epochs are
-- remembered back to its start.

require_epoch()
local trimmed, copied = take(2)
redis.call('HSET', meta, 'archive-trimmed', trimmed, 'archive-copied', copied)
