import { ApolloProvider } from "@apollo/client/react";
import { useState, useSyncExternalStore } from "react";

import { createClient } from "./client/createClient";
import { NotificationsPage } from "./notifications/NotificationsPage";
import { useNotifications } from "./notifications/useNotifications";
import { OrdersPage } from "./orders/OrdersPage";
import { useUserId } from "./session";
import { TasksPage } from "./tasks/TasksPage";
import { useHeartbeat } from "./tasks/useHeartbeat";
import { ErrorBoundary } from "./ui/ErrorBoundary";
import { UserSwitcher } from "./ui/UserSwitcher";

const PAGES = { orders: "Orders", notifications: "Notifications", tasks: "Tasks" };
type PageName = keyof typeof PAGES;

export function App() {
  const [client] = useState(createClient);
  return (
    <ApolloProvider client={client}>
      <Shell />
    </ApolloProvider>
  );
}

function Shell() {
  const page = useSyncExternalStore(onHashChange, currentPage);
  const userId = useUserId();
  const feed = useNotifications(userId);
  const lastBeat = useHeartbeat(userId);

  return (
    <>
      <title>{`${PAGES[page]} · Watcher`}</title>
      <header className="top">
        <span className="brand">
          <img src="/icon.svg" alt="" width="26" height="26" />
          Watcher
        </span>
        <nav aria-label="Pages">
          {Object.entries(PAGES).map(([name, title]) => (
            <a key={name} href={`#/${name}`} aria-current={name === page ? "page" : undefined}>
              {title}
              {name === "notifications" && feed.unread.length > 0 && (
                <span className="badge" role="img" aria-label={`${feed.unread.length} unread`}>
                  {feed.unread.length}
                </span>
              )}
            </a>
          ))}
        </nav>
        <UserSwitcher key={userId} userId={userId} />
      </header>
      <main>
        <ErrorBoundary key={page}>
          {page === "orders" && <OrdersPage userId={userId} />}
          {page === "notifications" && <NotificationsPage userId={userId} feed={feed} />}
          {page === "tasks" && <TasksPage userId={userId} lastBeat={lastBeat} />}
        </ErrorBoundary>
      </main>
    </>
  );
}

function onHashChange(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

function currentPage(): PageName {
  const name = location.hash.slice("#/".length);
  return Object.hasOwn(PAGES, name) ? (name as PageName) : "orders";
}
