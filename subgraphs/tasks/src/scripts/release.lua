-- ARGV: task, user.
local task, user = find_task(ARGV[1]), ARGV[2]
if not task then
  return refuse('NOT_FOUND', 'there is no such task')
end

if task.state == 'CLAIMED' then
  if task.assignee ~= user then
    return refuse('CONFLICT', task.assignee .. ' has claimed the task')
  end
  release(task)
  publish('RELEASED', user, { task }, { task.jobId })
end
return answer(cjson.encode(task))
