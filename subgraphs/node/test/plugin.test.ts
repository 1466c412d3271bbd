// What is the plugin's own, beyond the contract. e2e/sdks/node.test.ts runs it, with a Redis.

import assert from "node:assert/strict";
import { EventEmitter, on, once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, beforeEach, test } from "node:test";

import { ApolloServer, type ApolloServerPlugin } from "@apollo/server";
import { GraphQLError } from "graphql";
import { Redis } from "ioredis";
import { accept, ApolloServerPluginWatcher, Registrar } from "watcher-apollo-server";

const router = createServer((_, response) => response.writeHead(204).end());
await once(router.listen(0, "127.0.0.1"), "listening");
const callbackUrl = `http://127.0.0.1:${(router.address() as AddressInfo).port}/1`;
const subscription = { subscriptionId: "1", verifier: "v", callbackUrl };

assert.ok(process.env.REDIS_URL, "set REDIS_URL to a Redis that may be emptied");
const redis = new Redis(process.env.REDIS_URL);
const emitter = new EventEmitter();
const forbidden = { extensions: { code: "FORBIDDEN", http: { status: 403 } } };
const fields = {
  open: () => accept(),
  missingUser: () => accept({ match: { user: undefined, team: 2n ** 63n } }),
  invalidExpiry: () => accept({ expiresAt: new Date(NaN) }),
  plainError: () => Promise.reject(new Error("not today")),
  codedError: () => Promise.reject(new GraphQLError("not you", forbidden)),
  ownStream: () => on(emitter, "event"),
  noStream: () => true,
};
const gate: ApolloServerPlugin = {
  requestDidStart: () =>
    Promise.resolve({
      didResolveOperation: ({ operationName }) =>
        operationName === "Barred"
          ? Promise.reject(new GraphQLError("barred", forbidden))
          : Promise.resolve(),
    }),
};
const server = new ApolloServer({
  typeDefs: `type Query { up: Int }
    type Subscription { unresolved: Int ${Object.keys(fields).join("(id: ID): Int ")}: Int }`,
  resolvers: {
    Subscription: Object.fromEntries(
      Object.entries(fields).map(([name, subscribe]) => [name, { subscribe }]),
    ),
  },
  plugins: [ApolloServerPluginWatcher(new Registrar({ redis, subgraph: "chat" })), gate],
});

beforeEach(() => redis.flushall());
after(async () => {
  router.close();
  await Promise.all([server.stop(), redis.quit()]);
});

async function subscribe(query: string, variables = {}): Promise<unknown[]> {
  const request = { query, variables, extensions: { subscription } };
  const { http, body } = await server.executeOperation(request);
  assert.ok(body.kind === "single");
  return [http.status, body.singleResult.errors?.[0]?.extensions?.code];
}

void test("a forced value that is undefined still restricts", async () => {
  assert.deepEqual(await subscribe("subscription { missingUser }"), [200, undefined]);
  const [key = ""] = await redis.keys("sub:*");
  assert.equal(await redis.hget(key, "match"), '{"user":null,"team":"9223372036854775808"}');
});

void test("only accept() registers, and only if no other plugin objects", async () => {
  for (const [operation, ...expected] of [
    ["{ plainError }", 400, "SUBSCRIPTION_REFUSED"],
    ["{ codedError }", 403, "FORBIDDEN"],
    ["{ ownStream }", 400, "GRAPHQL_VALIDATION_FAILED"],
    ["{ noStream }", 400, "GRAPHQL_VALIDATION_FAILED"],
    ["{ unresolved }", 400, "GRAPHQL_VALIDATION_FAILED"],
    ["Barred { open }", 403, "FORBIDDEN"],
  ]) {
    assert.deepEqual(await subscribe(`subscription ${operation}`), expected, String(operation));
  }
  await assert.rejects(subscribe("subscription { invalidExpiry }"));
  assert.equal(emitter.listenerCount("event"), 0);
  assert.equal(await redis.dbsize(), 0);
});

void test("an id that JavaScript has rounded is refused", async () => {
  const query = "subscription ($id: ID) { open(id: $id) }";
  assert.deepEqual(await subscribe(query, { id: 2 ** 53 }), [400, "BAD_REQUEST"]);
  assert.deepEqual(await subscribe(query, { id: 2 ** 53 - 1 }), [200, undefined]);
});
