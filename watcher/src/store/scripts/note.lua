#!lua flags=allow-oom
-- Runs a hash command on a record, unless it has ended or been replaced.
-- Arguments: nonce, the command, and what follows the command's key.
if redis.call('HGET', KEYS[1], 'nonce') == ARGV[1] then
  return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))
end
