import { gql, type TypedDocumentNode } from "@apollo/client";

import type { Positioned } from "../resumable";

export const FEED_LIMIT = 100;

export interface Notification {
  __typename: "Notification";
  id: string;
  type: "ORDER_UPDATE" | "SYSTEM_ALERT" | "PROMOTION";
  message: string;
  read: boolean;
  createdAt: string;
}

const FEED_ENTRY = gql`
  fragment FeedEntry on Notification {
    id
    type
    message
    read
    createdAt
  }
`;

export const FEED: TypedDocumentNode<{ notifications: Notification[] }, { userId: string }> = gql`
  query Feed($userId: ID!) {
    notifications(userId: $userId, limit: ${FEED_LIMIT}) {
      ...FeedEntry
    }
  }
  ${FEED_ENTRY}
`;

export const NOTIFICATIONS_CURSOR: TypedDocumentNode<
  { notificationsCursor: string },
  Record<string, never>
> = gql`
  query NotificationsCursor {
    notificationsCursor
  }
`;

export const NOTIFICATION_RECEIVED: TypedDocumentNode<
  { notificationReceived: Notification & Positioned },
  { userId: string; after?: string }
> = gql`
  subscription NotificationReceived($userId: ID!, $after: String) {
    notificationReceived(userId: $userId, after: $after) {
      ...FeedEntry
      cursor
      previousCursor
    }
  }
  ${FEED_ENTRY}
`;

export const MARK_READ: TypedDocumentNode<unknown, { id: string }> = gql`
  mutation MarkRead($id: ID!) {
    markNotificationRead(id: $id) {
      id
      read
    }
  }
`;

export const SEND_ALERT: TypedDocumentNode<unknown, { userId: string; message: string }> = gql`
  mutation SendAlert($userId: ID!, $message: String!) {
    sendNotification(userId: $userId, type: SYSTEM_ALERT, message: $message) {
      id
    }
  }
`;
