-- ARGV: task, user, the most users online.
local task, user = find_task(ARGV[1]), ARGV[2]
if not task then
  return refuse('NOT_FOUND', 'there is no such task')
elseif task.state == 'DONE' then
  return refuse('CONFLICT', 'the task is done')
elseif task.state == 'CLAIMED' and task.assignee ~= user then
  return refuse('CONFLICT', task.assignee .. ' has claimed the task')
end

-- A claim is a heartbeat too, or a user who never sent one would keep the task for good.
local refusal = touch(user, tonumber(ARGV[3]))
if refusal then
  return refusal
end

if task.state == 'OPEN' then
  task.state, task.assignee = 'CLAIMED', user
  save(task)
  publish('CLAIMED', user, { task }, { task.jobId })
end
return answer(cjson.encode(task))
