-- ARGV: id, job, title, the most tasks to keep. An id that exists changes nothing.
local id, job, title, max_tasks = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local task = find_task(id)
if task then
  return answer(cjson.encode(task))
end

if redis.call('HLEN', TASKS) >= max_tasks then
  local oldest
  for _, other in ipairs(all_tasks()) do
    if other.state == 'DONE' and (not oldest or other.id < oldest.id) then
      oldest = other
    end
  end
  if not oldest then
    return refuse('LIMIT_REACHED', max_tasks .. ' tasks are unfinished already')
  end
  redis.call('HDEL', TASKS, oldest.id)
end

task = { id = id, jobId = job, title = title, state = 'OPEN', assignee = cjson.null, progress = 0, version = 0 }
save(task)
publish('CREATED', cjson.null, { task }, { job })
return answer(cjson.encode(task))
