// Each SDK's chat example, between the real router and the real watcher.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";

import type { FormattedExecutionResult } from "graphql";

import { freePort } from "../gateway/processes.ts";
import { errorCode, post, Rig, rootField } from "./rig.ts";
import { standInRouter } from "./stand-in.ts";

interface Message {
  text: string;
  cursor: string;
}

export async function testChat(t: TestContext, command: string[], sdl: string): Promise<void> {
  const rig = new Rig(t);
  const [redis, port, schema] = [
    await rig.redis(),
    await freePort(),
    rig.write("chat.graphql", sdl),
  ];
  const [subgraph, url] = await Promise.all([
    rig.app(command, port, { REDIS_URL: redis.url }),
    rig.routerFor(schema, port, "--forward-header", "x-user", "--forward-header", "x-request-id"),
    rig.watcher("--schema", schema, "--redis", redis.url),
  ]);
  const ada = rig.client(url, { "x-user": "ada", "x-request-id": "r-1" });
  const send = (room: string, to: string, text: string) =>
    ada.ask(`mutation { send(room: "${room}", to: "${to}", text: "${text}") }`);
  const messages = (after: string) =>
    `subscription { messages(room: "tea", after: "${after}") { text cursor } }`;

  await t.test("what cannot be served gets a 4xx with errors, and has no effect", async (t) => {
    const router = await standInRouter(t);
    const callbackUrl = `http://127.0.0.1:${router.port}/1`;
    const extensions = { subscription: { subscriptionId: "1", verifier: "v", callbackUrl } };
    const headers = { "x-user": "ada", accept: "application/json;callbackSpec=1.0" };
    for (const request of [
      { query: "subscription {", extensions },
      { query: "subscription { messages(room: 1) { nothing } }", extensions },
      { query: "subscription ($room: ID!) { messages(room: $room) { text } }", extensions },
      {
        query: "subscription { a: messages(room: 1) { text } messages(room: 1) { text } }",
        extensions,
      },
      { query: "subscription { messages(room: 1) @skip(if: true) { text } }", extensions },
      { query: "subscription A { messages(room: 1) { text } }", operationName: "B", extensions },
      { query: 'mutation { send(room: 1, to: 1, text: "") }', extensions },
      { query: messages(""), extensions: { subscription: {} } },
      { query: messages("") },
    ]) {
      const response = await post(`http://127.0.0.1:${port}/graphql`, request, headers);
      const body = await response.text();
      assert.equal(response.status, 400, `${request.query}: ${body}`);
      assert.ok((JSON.parse(body) as FormattedExecutionResult).errors?.length, body);
    }
    assert.deepEqual([router.checks, await redis.client.keys("sub:*")], [[], []]);
    assert.equal(await redis.client.xlen("chat.messages"), 0);
  });

  await t.test("a resolver's refusal reaches the client", async () => {
    assert.equal(errorCode(await rig.client(url).subscribe(messages(""))()), "UNAUTHENTICATED");
  });

  const head = await ada.ask("{ chatCursor }");
  const next = ada.subscribe(messages(head));
  await t.test("from the head, only events that pass both matches arrive", async () => {
    await send("tea", "grace", "another user's");
    await send("coffee", "ada", "another room's");
    await send("tea", "ada", "hello");
    const { text, cursor } = rootField<Message>(await next());
    assert.ok(text === "hello" && cursor > head, text);
    const [record] = await redis.client.keys("sub:*");
    assert.equal(await redis.client.hget(record, "requestId"), "r-1");
  });

  await t.test("the subscription outlives the subgraph", async () => {
    await subgraph.kill();
    await rig.app(command, port, { REDIS_URL: redis.url, SESSION_SECONDS: "1" });
    await send("tea", "ada", "again");
    assert.equal(rootField<Message>(await next()).text, "again");
  });

  await t.test("a grant's expiry ends a silent subscription", async () => {
    const brief = rig.client(url, { "x-user": "alan" }).subscribe(messages(head));
    assert.equal(errorCode(await brief()), "SUBSCRIPTION_EXPIRED");
  });
}
