import { useQuery } from "@apollo/client/react";
import { useEffect } from "react";

import { useResumableSubscription } from "../resumable";
import { addOrder, setStatus } from "./cache";
import { NEW_ORDERS, ORDERS_CURSOR, RECENT_ORDERS, STATUS_CHANGES } from "./operations";

const POLL_INTERVAL_MS = 3000;

/** The recent orders, kept current by two streams, or by polling while either is down. */
export function useOrders() {
  // One stream's refetch must not erase what the other delivers meanwhile.
  const query = useQuery(RECENT_ORDERS, { refetchWritePolicy: "merge" });
  const { client, startPolling, stopPolling } = query;
  const shared = { head: ORDERS_CURSOR, refetch: () => query.refetch() };

  const arrivals = useResumableSubscription({
    ...shared,
    key: "orders.new",
    subscription: NEW_ORDERS,
    onEvent: (order) => addOrder(client.cache, order),
  });
  const changes = useResumableSubscription({
    ...shared,
    key: "orders.status",
    subscription: STATUS_CHANGES,
    onEvent: ({ orderId, newStatus }) => setStatus(client.cache, orderId, newStatus),
  });

  const live = arrivals.status === "live" && changes.status === "live";
  useEffect(() => {
    if (live) return;
    startPolling(POLL_INTERVAL_MS);
    return stopPolling;
  }, [live, startPolling, stopPolling]);

  return { query, arrivals, changes };
}
