#!lua flags=no-writes
-- Arguments: the id to read after, and the most entries to return.
-- Returns the server's run id, the stream's last id, how many entries were ever added to it, how
-- many it holds, and the entries.
local server = redis.call('INFO', 'server'):match('run_id:(%x+)')
if redis.call('EXISTS', KEYS[1]) == 0 then
  return { server, '0-0', 0, 0, {} }
end

local stream, info = {}, redis.call('XINFO', 'STREAM', KEYS[1])
for i = 1, #info, 2 do
  stream[info[i]] = info[i + 1]
end
local entries = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', ARGV[2]) or {}
return { server, stream['last-generated-id'], stream['entries-added'], stream['length'], entries }
