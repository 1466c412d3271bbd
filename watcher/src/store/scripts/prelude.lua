-- Goes before every script that touches a subgraph's own keys.

local log, meta, epochs, offsets, members, leases, checkpoints = unpack(KEYS, 1, 7)
local known_epoch, tag = tonumber(ARGV[1]), ARGV[2]
local FORMAT, SHARDS = 1, 64

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The run id changes when Redis restarts or a replica takes over: whenever writes may be lost.
local primary = redis.call('INFO', 'server'):match('run_id:(%x+)')
local stored = redis.call('HMGET', meta, 'epoch', 'primary', 'v')
local stored_epoch = tonumber(stored[1])
local same_primary = stored[2] == primary
if (tonumber(stored[3]) or FORMAT) > FORMAT then
  return redis.error_reply('FORMAT the log was written by a newer watcher')
end

local function require_epoch()
  if not same_primary or stored_epoch ~= known_epoch then
    error(redis.error_reply('EPOCH the epoch has changed'))
  end
end

-- Hands out the script's own arguments in order, `count` at a time.
local taken = 2
local function take(count)
  taken = taken + count
  return unpack(ARGV, taken - count + 1, taken)
end

-- Fixed-width hex, so that positions compare as strings.
local function position(epoch, id, index)
  local millis, sequence = id:match('(%d+)-(%d+)')
  return string.format('%012x%012x%08x%04x', epoch, millis, sequence, index)
end

local function set_head(at)
  redis.call('HSET', meta, 'head', '1' .. at .. tag)
end

-- What an entry counts for against the log's byte limit.
local function weight(fields)
  local bytes = 32
  for _, field in ipairs(fields) do
    bytes = bytes + #field
  end
  return bytes
end

-- How far every shard has read, and how far every shard has delivered. Nil until all have said.
local function floors()
  local marks = redis.call('HVALS', checkpoints)
  if #marks < SHARDS then
    return nil
  end
  local read, delivered
  for _, mark in ipairs(marks) do
    local shard_read, shard_delivered = mark:match('(%x+) (%x+)')
    if not read or shard_read < read then read = shard_read end
    if not delivered or shard_delivered < delivered then delivered = shard_delivered end
  end
  return read, delivered
end
