import { useMutation } from "@apollo/client/react";
import { memo } from "react";

import { Problem } from "../ui/Problem";
import { Time } from "../ui/Time";
import { type Order, type OrderStatus, STAGES, UPDATE_STATUS } from "./operations";

const MONEY = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD" });

const label = (status: OrderStatus) => status.charAt(0) + status.slice(1).toLowerCase();

export const OrderCard = memo(function OrderCard({ order }: { order: Order }) {
  const [updateStatus, { error, loading }] = useMutation(UPDATE_STATUS);
  const moveTo = (status: OrderStatus) => {
    if (!loading) void updateStatus({ variables: { orderId: order.id, status } });
  };
  const stage = STAGES.findIndex((status) => status === order.status);
  const next = stage < 0 ? undefined : STAGES[stage + 1];

  return (
    <article className="card order" aria-label={`Order ${order.id}`} data-status={order.status}>
      <header>
        <div>
          <h2 title={order.id}>Order {order.id.slice(-6)}</h2>
          <Time at={order.createdAt} />
        </div>
        <span className="pill">{label(order.status)}</span>
      </header>
      <ol className="tracker" aria-label="Progress">
        {STAGES.map((status, index) => (
          <li
            key={status}
            data-reached={index <= stage}
            aria-current={index === stage ? "step" : undefined}
          >
            {label(status)}
          </li>
        ))}
      </ol>
      <ul className="items">
        {order.items.map((item, index) => (
          <li key={index}>
            {item.quantity} × {item.name}
            <span>{MONEY.format(item.quantity * item.price)}</span>
          </li>
        ))}
      </ul>
      <footer>
        <strong>{MONEY.format(order.total)}</strong>
        {next && (
          <>
            {/* Not `disabled`, which would take the keyboard's focus away. */}
            <button className="quiet" aria-disabled={loading} onClick={() => moveTo("CANCELLED")}>
              Cancel
            </button>
            <button aria-disabled={loading} onClick={() => moveTo(next)}>
              Mark {next.toLowerCase()}
            </button>
          </>
        )}
      </footer>
      <Problem title="The order may not have changed" error={error} />
    </article>
  );
});
