import { setPresence, usePresence } from "../session";
import { Time } from "../ui/Time";
import type { BoardEvent } from "./operations";

export function Sidebar({ online, activity }: { online: string[]; activity: BoardEvent[] }) {
  const presence = usePresence();
  return (
    <aside className="card sidebar">
      <h2>Online</h2>
      <ul className="people" aria-label="Online">
        {online.toSorted().map((user) => (
          <li key={user}>{user}</li>
        ))}
      </ul>
      {online.length === 0 && <p>Nobody.</p>}
      {presence !== "signedOut" && (
        <button onClick={() => setPresence(presence === "online" ? "silent" : "online")}>
          {presence === "online" ? "Go silent" : "Resume heartbeat"}
        </button>
      )}
      <h2>Activity</h2>
      <ol className="activity" aria-label="Activity">
        {activity.map((event) => (
          <li key={event.cursor} data-change={event.change}>
            {describe(event)}
            <Time at={event.at} />
          </li>
        ))}
      </ol>
      {activity.length === 0 && <p>Nothing yet.</p>}
    </aside>
  );
}

function describe({ change, userId, tasks }: BoardEvent): string {
  const titles = tasks.map(({ title }) => `“${title}”`).join(", ");
  switch (change) {
    case "LOGIN":
      return `${userId} came online`;
    case "FORCE_LOGOUT":
      return `${userId} went silent and was signed out${titles && `, releasing ${titles}`}`;
    case "CREATED":
      return `${titles} was added`;
    default:
      return `${userId} ${change.toLowerCase()} ${titles}`;
  }
}
