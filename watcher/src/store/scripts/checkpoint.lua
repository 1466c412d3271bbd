-- Writes shards' positions together with the changes to their lists of subscriptions. A shard is
-- skipped unless the caller holds its lease, and if a later checkpoint has arrived first.
--
-- Keys after the prelude's: each shard's list. Arguments: member, then for each shard its number,
-- token, serial, marks, 1 to empty the list first, number of changes, and `key, listing` for each
-- (an empty listing removes the key).

require_epoch()
local me = take(1)

for i = 8, #KEYS do
  local list = KEYS[i]
  local shard, token, serial, marks, rewrite, change_count = take(6)
  local stamp = string.format('%012x%012x', token, serial)
  local last_stamp = (redis.call('HGET', checkpoints, shard) or '0'):match('%x+$')

  if redis.call('HGET', leases, shard) == me .. ' ' .. token and stamp > last_stamp then
    if rewrite == '1' then redis.call('UNLINK', list) end
    for _ = 1, tonumber(change_count) do
      local key, listing = take(2)
      if listing == '' then
        redis.call('HDEL', list, key)
      else
        redis.call('HSET', list, key, listing)
      end
    end
    redis.call('HSET', checkpoints, shard, marks .. ' ' .. stamp)
  else
    taken = taken + 2 * change_count
  end
end
return 1
