import "../styles/orders.css";

import { useMutation } from "@apollo/client/react";

import { Empty, Page } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { addOrder } from "./cache";
import { randomBasket } from "./catalogue";
import { PLACE_ORDER } from "./operations";
import { OrderCard } from "./OrderCard";
import { useOrders } from "./useOrders";

export function OrdersPage({ userId }: { userId: string }) {
  const { query, arrivals, changes } = useOrders();
  const [placeOrder, placing] = useMutation(PLACE_ORDER, {
    update: (cache, { data }) => data && addOrder(cache, data.placeOrder),
  });
  const orders = query.data?.orders.nodes ?? [];

  return (
    <Page
      title="Orders"
      summary="New orders and status changes arrive as they happen, in every open tab."
      streams={[arrivals, changes]}
      query={query}
      actions={
        <button
          className="primary"
          onClick={() =>
            void placeOrder({ variables: { input: { userId, items: randomBasket() } } })
          }
        >
          Place an order
        </button>
      }
    >
      <Problem title="The order may not have been placed" error={placing.error} />
      {orders.length === 0 ? (
        <Empty title="No orders yet">Place one, and follow it from here to the door.</Empty>
      ) : (
        <div className="orders">
          {orders.map((order) => (
            <OrderCard key={order.id} order={order} />
          ))}
        </div>
      )}
    </Page>
  );
}
