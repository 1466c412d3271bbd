import "../styles/notifications.css";

import { useMutation } from "@apollo/client/react";

import { IDEMPOTENT } from "../client/links";
import { LineForm } from "../ui/LineForm";
import { Empty, Page } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { Time } from "../ui/Time";
import { MARK_READ, type Notification, SEND_ALERT } from "./operations";
import { announceRead, type Feed } from "./useNotifications";

const TYPE_LABELS = { ORDER_UPDATE: "Order", SYSTEM_ALERT: "Alert", PROMOTION: "Offer" };

export function NotificationsPage({ userId, feed }: { userId: string; feed: Feed }) {
  const [sendAlert, sending] = useMutation(SEND_ALERT);
  const [markRead, marking] = useMutation(MARK_READ, { context: IDEMPOTENT });
  // One at a time, to leave connections for the heartbeat. The first failure ends it, and shows.
  const read = (notifications: Notification[]) =>
    void (async () => {
      for (const { id } of notifications) {
        await markRead({ variables: { id } });
        announceRead(id);
      }
    })().catch(() => {});

  return (
    <Page
      title="Notifications"
      summary="Close the page and come back: whatever was sent meanwhile is here, once."
      streams={[feed.stream]}
      query={feed.query}
      actions={
        <>
          <LineForm
            label="Message to yourself"
            button="Send"
            busy={sending.loading}
            onSubmit={(message, clear) =>
              void sendAlert({ variables: { userId, message }, onCompleted: clear })
            }
          />
          <button aria-disabled={feed.unread.length === 0} onClick={() => read(feed.unread)}>
            Mark all read
          </button>
        </>
      }
    >
      <Problem title="The message may not have been sent" error={sending.error} />
      <Problem title="Not marked as read" error={marking.error} />
      {feed.notifications.length === 0 ? (
        <Empty title="No notifications">Place an order, or send yourself a message.</Empty>
      ) : (
        <ol className="feed" aria-label="Feed" aria-live="polite">
          {feed.notifications.map((notification) => (
            <li key={notification.id} className="card" data-unread={!notification.read}>
              <div>
                <span className="pill" data-type={notification.type}>
                  {TYPE_LABELS[notification.type]}
                </span>
                <Time at={notification.createdAt} />
                <p>{notification.message}</p>
              </div>
              {!notification.read && (
                <button className="quiet" onClick={() => read([notification])}>
                  Mark read
                </button>
              )}
            </li>
          ))}
        </ol>
      )}
    </Page>
  );
}
