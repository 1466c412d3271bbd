// What a client of any third-party router must see. Each step builds on the one before it.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import type { FormattedExecutionResult } from "graphql";
import { createClient } from "graphql-sse";

import { freePort, PATIENCE_MS } from "./processes.ts";
import { Stack } from "./stack.ts";

/** The shortest interval that the watcher's promises cover. */
export const HEARTBEAT_MS = 5000;

export interface Router {
  /** Resolves once it serves `/graphql` and `/callback` on 127.0.0.1. */
  start(stack: Stack, port: number): Promise<void>;
  /** The code with which it ends a subscription whose heartbeats stop. */
  silenceCode: string;
}

interface StatusUpdate {
  newStatus: string;
  cursor: string;
  previousCursor: string | null;
}

const STATUSES = `subscription ($id: ID, $after: String) {
  orderStatusChanged(orderId: $id, after: $after) { newStatus cursor previousCursor }
}`;
// Events on this topic hold only the order's id. The rest belongs to the orders subgraph.
const NOTIFICATIONS = `subscription ($after: String) {
  notificationReceived(userId: "ada", after: $after) { kind: type order { id total items { name } } }
}`;
const PLACE_ORDER = `mutation ($user: ID!) {
  placeOrder(input: {
    userId: $user, items: [{ productId: 1, name: "Green tea", quantity: 2, price: 4.25 }]
  }) { id }
}`;
const ADVANCE_ORDER = `mutation ($id: ID!, $status: OrderStatus!) {
  updateOrderStatus(orderId: $id, status: $status) { id }
}`;

export async function runScenario(t: TestContext, router: Router): Promise<void> {
  const stack = new Stack();
  t.after(() => stack.stop());
  await stack.start();
  const port = await freePort();
  await router.start(stack, port);

  const url = `http://127.0.0.1:${port}/graphql`;
  // With no retries, a stream that goes on is the same subscription.
  const client = createClient({ url, retryAttempts: 0 });
  t.after(() => client.dispose());
  const subscribe = (query: string, variables: Record<string, unknown>) =>
    client.iterate({ query, variables });
  const ask = async <T>(query: string, variables = {}) => {
    const headers = { "content-type": "application/json" };
    const body = JSON.stringify({ query, variables });
    const response = await fetch(url, { method: "POST", headers, body });
    return rootField<T>((await response.json()) as FormattedExecutionResult);
  };
  const place = async (user: string) => (await ask<{ id: string }>(PLACE_ORDER, { user })).id;
  const step = async (name: string, run: () => Promise<void>) => {
    let passed = false;
    await t.test(name, { timeout: PATIENCE_MS }, () => run().then(() => void (passed = true)));
    assert.ok(passed, stack.logs());
  };

  const notifications = subscribe(NOTIFICATIONS, { after: await ask("{ notificationsCursor }") });
  const [otherId, id] = [await place("grace"), await place("ada")];
  const statuses = subscribe(STATUSES, { id, after: await ask("{ ordersCursor }") });
  const seen: StatusUpdate[] = [];
  const advance = async (status: string) => {
    await ask(ADVANCE_ORDER, { id, status });
    const update = rootField<StatusUpdate>(await next(statuses));
    const last = seen.at(-1);
    assert.equal(update.newStatus, status);
    if (last) assert.ok(update.previousCursor === last.cursor && update.cursor > last.cursor);
    seen.push(update);
  };

  await step("an event arrives with fields from a second subgraph", async () => {
    assert.deepEqual(rootField(await next(notifications)), {
      kind: "ORDER_UPDATE",
      order: { id, total: 8.5, items: [{ name: "Green tea" }] },
    });
  });

  await step("matching events arrive in order, chained by their cursors", async () => {
    await ask(ADVANCE_ORDER, { id: otherId, status: "CANCELLED" });
    await advance("CONFIRMED");
    await advance("PREPARING");
  });

  await step("a subscription outlasts three idle heartbeat intervals", async () => {
    await sleep(3.2 * HEARTBEAT_MS);
    await advance("SHIPPED");
  });

  await step("a second client resumes from a cursor", async () => {
    const resumed = subscribe(STATUSES, { id, after: seen[0].cursor });
    for (const { cursor } of seen.slice(1)) {
      assert.equal(rootField<StatusUpdate>(await next(resumed)).cursor, cursor);
    }
  });

  await step("a bad cursor's error code reaches the client", async () => {
    const refused = subscribe(STATUSES, { id, after: "yesterday" });
    assert.equal(errorCode(await next(refused)), "CURSOR_INVALID");
  });

  // Shows that the router enforces HEARTBEAT_MS, so that the idle step could have failed.
  await step("without the watcher, the same silence ends the subscription", async () => {
    await stack.kill("watcher");
    await sleep(3.2 * HEARTBEAT_MS);
    const stillOpen = sleep(HEARTBEAT_MS, {}, { ref: false });
    assert.equal(errorCode(await Promise.race([next(statuses), stillOpen])), router.silenceCode);
  });
}

async function next(stream: AsyncIterator<unknown>): Promise<FormattedExecutionResult> {
  const result = await stream.next();
  assert.ok(!result.done, "the subscription ended");
  return result.value as FormattedExecutionResult;
}

function rootField<T>({ data, errors }: FormattedExecutionResult): T {
  assert.deepEqual(errors, undefined);
  return Object.values(data ?? {})[0] as T;
}

function errorCode({ errors }: FormattedExecutionResult): unknown {
  return errors?.[0]?.extensions?.code;
}
