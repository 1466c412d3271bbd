-- Notes the latest event of each slot, and how far the log has been read for them. When they
-- outgrow the limit, the slots that have gone longest without an event are forgotten.
--
-- Keys after the prelude's: the slots, their ages, and the clock. Arguments: the mark that the
-- caller saw, the new mark, byte limit, the pictures' names, the number of topics with a gap,
-- `field, position` for each of them, then `slot, value` for each slot.

require_epoch()
local latest, ages, now = KEYS[8], KEYS[9], clock(KEYS[10])
local expected, mark, max_bytes, pictures, gaps = take(5)
if (redis.call('HGET', latest, 'mark') or '') ~= expected then
  return redis.error_reply('OVERTAKEN the mark has moved')
end

-- Events that were trimmed unread, while no field wanted slots, may have replaced any value.
local trimmed = redis.call('HGET', meta, 'trimmed') or ''
if (expected:match(' (%x+)') or '') < trimmed then
  redis.call('UNLINK', latest, ages)
end
-- The same goes for one picture that left the schema and has come back.
for picture in pictures:gmatch('%x+') do
  if (redis.call('HGET', latest, 'filled:' .. picture) or '') < trimmed then
    redis.call('HSET', latest, 'stale:' .. picture, trimmed)
  end
  redis.call('HSET', latest, 'filled:' .. picture, mark:match(' (%x+)'))
end

for _ = 1, tonumber(gaps) do
  redis.call('HSET', latest, take(2))
end

local SLOT_BYTES = 200
local bytes = tonumber(redis.call('HGET', latest, 'bytes')) or 0
while taken < #ARGV do
  local slot, value = take(2)
  bytes = bytes + #value - redis.call('HSTRLEN', latest, slot)
  bytes = bytes + SLOT_BYTES * redis.call('HSET', latest, slot, value)
  redis.call('ZADD', ages, now, slot)
end

local forgotten = 0
while bytes > tonumber(max_bytes) do
  local slot = redis.call('ZPOPMIN', ages)[1]
  if not slot then break end
  local picture = slot:match('^(%x+):')
  if picture then redis.call('HSET', latest, 'truncated:' .. picture, 1) end
  bytes = bytes - SLOT_BYTES - redis.call('HSTRLEN', latest, slot)
  forgotten = forgotten + redis.call('HDEL', latest, slot)
end
redis.call('HSET', latest, 'mark', mark, 'bytes', bytes)
return forgotten
