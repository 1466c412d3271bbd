#!lua flags=allow-oom
-- Renews, restores or deletes a record, unless a newer registration has taken its key.
-- Arguments: nonce, TTL in ms (0 deletes), and the fields to restore it with, if any.
-- Returns 1 if it is the caller's, 0 if it is missing, -1 if it is another's.
local nonce = redis.call('HGET', KEYS[1], 'nonce')
if not nonce and #ARGV > 2 then
  redis.call('HSET', KEYS[1], unpack(ARGV, 3))
elseif nonce ~= ARGV[1] then
  return nonce and -1 or 0
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return 1
