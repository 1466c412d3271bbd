import type { Board } from "./operations";

/** Applies an event. One that is replayed over a newer snapshot takes no task back. */
export function applyChange(board: Board, change: Board): Board {
  const tasks = new Map(board.tasks.map((task) => [task.id, task]));
  for (const task of change.tasks) {
    if (task.version > (tasks.get(task.id)?.version ?? 0)) tasks.set(task.id, task);
  }
  return { ...board, tasks: [...tasks.values()], online: change.online ?? board.online };
}
