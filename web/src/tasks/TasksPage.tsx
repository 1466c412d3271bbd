import "../styles/tasks.css";

import { useMutation, useQuery } from "@apollo/client/react";
import { type RefObject, useState } from "react";

import { useResumableSubscription } from "../resumable";
import { setPresence, usePresence } from "../session";
import { LineForm } from "../ui/LineForm";
import { Page } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { applyChange } from "./board";
import { ACTIVE_TASKS, type BoardEvent, CREATE_TASK, TASKS, TASKS_CURSOR } from "./operations";
import { Sidebar } from "./Sidebar";
import { TaskCard } from "./TaskCard";

const variables = { jobId: "warehouse" };
const ACTIVITY_LENGTH = 12;
const COLUMNS = [
  { state: "OPEN", title: "Open", empty: "Nothing to claim. Add a task." },
  { state: "CLAIMED", title: "In progress", empty: "Claim a task to start it." },
  { state: "DONE", title: "Done", empty: "Finished tasks land here." },
];

export function TasksPage({ userId, lastBeat }: { userId: string; lastBeat: RefObject<number> }) {
  const presence = usePresence();
  const [activity, setActivity] = useState<BoardEvent[]>([]);
  const [createTask, creation] = useMutation(CREATE_TASK);
  const query = useQuery(TASKS, { variables });
  const stream = useResumableSubscription({
    key: "tasks",
    subscription: ACTIVE_TASKS,
    variables,
    head: TASKS_CURSOR,
    refetch: () => query.refetch(),
    onEvent(event) {
      query.client.cache.updateQuery(
        { query: TASKS, variables },
        (data) => data && { tasks: applyChange(data.tasks, event) },
      );
      if (event.change !== "PROGRESS")
        setActivity((shown) => [event, ...shown].slice(0, ACTIVITY_LENGTH));
      // A logout from before the last beat is history, replayed after a reload.
      const current = presence === "silent" || event.at > lastBeat.current;
      if (event.change === "FORCE_LOGOUT" && event.userId === userId && current)
        setPresence("signedOut");
    },
  });
  const board = query.data?.tasks;

  return (
    <Page
      title="Tasks"
      summary="Claim a task and a Python worker moves it on. Go silent for 10 s and it is released."
      streams={[stream]}
      query={query}
      actions={
        <LineForm
          label="New task"
          button="Add"
          busy={creation.loading}
          onSubmit={(title, clear) =>
            void createTask({ variables: { ...variables, title }, onCompleted: clear })
          }
        />
      }
    >
      <Problem title="The task may not have been added" error={creation.error} />
      {presence === "signedOut" && (
        <div className="notice" role="alert">
          <p>
            <strong>You were signed out.</strong> Your heartbeat stopped, so your tasks were
            released.
          </p>
          <button onClick={() => setPresence("online")}>Sign in again</button>
        </div>
      )}
      <div className="board">
        {COLUMNS.map(({ state, title, empty }) => {
          const tasks = board?.tasks.filter((task) => task.state === state) ?? [];
          return (
            <section key={state} className="column" aria-label={title}>
              <h2>
                {title} <span>{tasks.length}</span>
              </h2>
              {tasks.map((task) => (
                <TaskCard
                  key={task.id}
                  task={task}
                  userId={userId}
                  canClaim={presence === "online"}
                />
              ))}
              {tasks.length === 0 && <p>{empty}</p>}
            </section>
          );
        })}
        <Sidebar online={board?.online ?? []} activity={activity} />
      </div>
    </Page>
  );
}
