import { useMutation } from "@apollo/client/react";

import { IDEMPOTENT } from "../client/links";
import { Problem } from "../ui/Problem";
import { CLAIM_TASK, RELEASE_TASK, type Task } from "./operations";

interface Props {
  task: Task;
  userId: string;
  canClaim: boolean;
}

export function TaskCard({ task, userId, canClaim }: Props) {
  const open = task.state === "OPEN";
  const [act, { error }] = useMutation(open ? CLAIM_TASK : RELEASE_TASK, { context: IDEMPOTENT });
  const onClick = () => void act({ variables: { taskId: task.id, userId } });
  const mine = task.assignee === userId;

  return (
    <article className="card task" aria-label={task.title} data-state={task.state}>
      <h3>{task.title}</h3>
      <progress max={100} value={task.progress} aria-label="Progress" />
      <footer>
        <span>
          {mine ? "You" : (task.assignee ?? "Unassigned")} · {task.progress}%
        </span>
        {open && (
          <button onClick={onClick} disabled={!canClaim}>
            Claim
          </button>
        )}
        {mine && task.state === "CLAIMED" && <button onClick={onClick}>Release</button>}
      </footer>
      <Problem title={open ? "Not claimed" : "Not released"} error={error} />
    </article>
  );
}
