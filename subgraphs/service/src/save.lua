-- Replaces a document if it is as the caller last saw it ('' for absent), and queues its event.
local documents, outbox = KEYS[1], KEYS[2]
local id, old, new, max_backlog, topic, key, event = unpack(ARGV)

if (redis.call('HGET', documents, id) or '') ~= old then
  return 0
end
if event then
  if redis.call('XLEN', outbox) >= tonumber(max_backlog) then
    return redis.error_reply('BACKLOG too many events are waiting for the broker')
  end
  redis.call('XADD', outbox, '*', 'topic', topic, 'key', key, 'event', event)
end
redis.call('HSET', documents, id, new)
for i = 3, #KEYS do
  redis.call('ZADD', KEYS[i], redis.call('HLEN', documents), id)
end
return 1
