// A client of the demo's graph.

import assert from "node:assert/strict";
import { createClient } from "graphql-sse";

export async function ask<Data>(router: string, query: string): Promise<Data> {
  const response = await fetch(router, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query }),
  });
  const { data, errors } = (await response.json()) as { data: Data; errors?: unknown };
  assert.equal(errors, undefined);
  return data;
}

export function subscribe(router: string, query: string): AsyncIterableIterator<unknown> {
  return createClient({ url: router, retryAttempts: 0 }).iterate({ query });
}

/** Places an order, which must reach a subscriber by way of the broker and the watcher. */
export async function assertOrderArrives(router: string): Promise<void> {
  const { head } = await ask<{ head: string }>(router, "{ head: ordersCursor }");
  const { placeOrder } = await ask<{ placeOrder: unknown }>(
    router,
    `mutation { placeOrder(input: {items: [{productId: 1, name: "Tea", quantity: 1, price: 4}]}) { id } }`,
  );
  const orders = subscribe(router, `subscription { newOrders(after: "${head}") { id } }`);
  assert.deepEqual((await orders.next()).value, { data: { newOrders: placeOrder } });
  await orders.return?.();
}
