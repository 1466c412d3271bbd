import type { ApolloCache } from "@apollo/client";
import { useQuery } from "@apollo/client/react";
import { useEffect } from "react";

import { useResumableSubscription } from "../resumable";
import {
  FEED,
  FEED_LIMIT,
  type Notification,
  NOTIFICATION_RECEIVED,
  NOTIFICATIONS_CURSOR,
} from "./operations";

const READ_CHANNEL = "watcher.notification-read.v1";

export type Feed = ReturnType<typeof useNotifications>;

/** The user's notifications, newest first, with those that came while the page was closed. */
export function useNotifications(userId: string) {
  const variables = { userId };
  const query = useQuery(FEED, { variables });
  const { cache } = query.client;
  const stream = useResumableSubscription({
    key: "notifications",
    subscription: NOTIFICATION_RECEIVED,
    variables,
    head: NOTIFICATIONS_CURSOR,
    refetch: () => query.refetch(),
    onEvent: (notification) => add(cache, userId, notification),
  });

  useEffect(() => {
    const channel = new BroadcastChannel(READ_CHANNEL);
    channel.onmessage = ({ data: id }: MessageEvent<string>) =>
      cache.modify({
        id: cache.identify({ __typename: "Notification", id }),
        fields: { read: () => true },
      });
    return () => channel.close();
  }, [cache]);

  const notifications = query.data?.notifications ?? [];
  return { query, stream, notifications, unread: notifications.filter(({ read }) => !read) };
}

/** Reading a notification publishes no event, so the other tabs' badges are told directly. */
export function announceRead(id: string): void {
  const channel = new BroadcastChannel(READ_CHANNEL);
  channel.postMessage(id);
  channel.close();
}

function add(cache: ApolloCache, userId: string, notification: Notification): void {
  cache.updateQuery({ query: FEED, variables: { userId } }, (data) => {
    const known = data?.notifications ?? [];
    // The snapshot may hold it already, and knows better whether it has been read.
    if (known.some(({ id }) => id === notification.id)) return;
    const newestFirst = [notification, ...known].sort(
      (a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt),
    );
    return { notifications: newestFirst.slice(0, FEED_LIMIT) };
  });
}
