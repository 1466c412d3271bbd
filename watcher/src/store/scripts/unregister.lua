#!lua flags=allow-oom
-- Takes ended subscriptions' registrations out of the log, so that churn does not fill it.
-- Arguments: `entry id, nonce` for each. An entry that is anything else stays.
for i = 1, #ARGV, 2 do
  local entry = redis.call('XRANGE', KEYS[1], ARGV[i], ARGV[i])[1]
  if entry and entry[2][1] == 'register' and entry[2][4] == ARGV[i + 1] then
    redis.call('XDEL', KEYS[1], ARGV[i])
  end
end
