-- Removes the event just published, if any, and returns the next while the caller holds the turn.
local outbox, turn = KEYS[1], KEYS[2]
local relay, turn_ms, published = unpack(ARGV)

if published then
  redis.call('XDEL', outbox, published)
end
if (redis.call('GET', turn) or relay) ~= relay then
  return nil
end
local entry = redis.call('XRANGE', outbox, '-', '+', 'COUNT', 1)[1]
if not entry then
  redis.call('DEL', turn)
  return nil
end
redis.call('SET', turn, relay, 'PX', turn_ms)
local fields = entry[2]
return { entry[1], fields[2], fields[4], fields[6] }
