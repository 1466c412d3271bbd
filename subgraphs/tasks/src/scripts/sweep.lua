-- ARGV: milliseconds of silence, the most users to log out in one call. Answers with those users.
local silent = redis.call('ZRANGEBYSCORE', PRESENCE, '-inf', now - ARGV[1], 'LIMIT', 0, ARGV[2])
local tasks = #silent > 0 and all_tasks() or {}
local jobs = jobs_of(tasks)

for _, user in ipairs(silent) do
  redis.call('ZREM', PRESENCE, user)
  local released = {}
  for _, task in ipairs(tasks) do
    if task.state == 'CLAIMED' and task.assignee == user then
      release(task)
      released[#released + 1] = task
    end
  end
  publish('FORCE_LOGOUT', user, released, jobs)
end
return answer(list(silent))
