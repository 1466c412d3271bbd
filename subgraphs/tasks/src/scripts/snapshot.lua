-- ARGV: the job, or nothing for all jobs.
local tasks = {}
for _, task in ipairs(all_tasks()) do
  if not ARGV[1] or task.jobId == ARGV[1] then
    tasks[#tasks + 1] = task
  end
end
table.sort(tasks, function(a, b) return a.id < b.id end)
return answer(board('SNAPSHOT', cjson.null, tasks, {}))
