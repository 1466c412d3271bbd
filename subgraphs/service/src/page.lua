-- Returns a list's length, whether more follows, and a page of its documents; nil for a bad `after`.
local documents, list = KEYS[1], KEYS[2]
local limit, after = tonumber(ARGV[1]), ARGV[2]

local first = 0
if after then
  local rank = redis.call('ZREVRANK', list, after)
  if not rank then
    return nil
  end
  first = rank + 1
end
local page = {}
for i, id in ipairs(redis.call('ZREVRANGE', list, first, first + limit - 1)) do
  page[i] = redis.call('HGET', documents, id)
end
local total = redis.call('ZCARD', list)
return { total, first + limit < total and 1 or 0, page }
