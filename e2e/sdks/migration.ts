// The manual's subgraph before and after its migration, and the rollout from one to the other.

import assert from "node:assert/strict";
import { join } from "node:path";
import type { TestContext } from "node:test";

import { freePort } from "../gateway/processes.ts";
import { errorCode, Rig, rootField, until } from "./rig.ts";

/** `folder` holds the compiled before/ and after/. */
export async function testMigration(t: TestContext, folder: string): Promise<void> {
  const rig = new Rig(t);
  const redis = await rig.redis();
  const deploy = async (version: string) => {
    const [port, schema] = [await freePort(), join(folder, version, "chat.graphql")];
    const command = [process.execPath, join(folder, version, "server.js")];
    const start = () => rig.app(command, port, { REDIS_URL: redis.url });
    const [server, url] = await Promise.all([start(), rig.routerFor(schema, port)]);
    return { server, start, schema, url, ada: rig.client(url, { authorization: "ada" }) };
  };
  const [before, after] = await Promise.all([deploy("before"), deploy("after")]);
  const source = redis.url.replace("redis", "redis+pubsub");
  const send = (version: typeof before, room: string, text: string) =>
    version.ada.ask(`mutation { sendMessage(room: "${room}", text: "${text}") { text } }`);
  const QUERY = 'subscription { messageSent(room: "tea") { author text } }';
  const message = (text: string) => ({ author: "ada", text });

  const old = before.ada.subscribe(QUERY);
  await t.test("before, the subgraph delivers", async () => {
    await until("its listener", async () => (await redis.client.pubsub("CHANNELS")).length > 0);
    await send(before, "coffee", "elsewhere");
    await send(before, "tea", "one");
    assert.deepEqual(rootField(await old()), message("one"));
  });

  await rig.watcher("--schema", after.schema, "--redis", redis.url, "--source", source);
  const moved = after.ada.subscribe(QUERY);
  await t.test("during the rollout, both kinds of subscriber hear both versions", async () => {
    const log = () => redis.client.xrange("watcher:{chat}:log", "-", "+");
    await until("the registration", async () => (await log()).flat(2).includes("register"));
    await send(before, "coffee", "elsewhere");
    await send(before, "tea", "two");
    await send(after, "tea", "three");
    for (const next of [old, moved]) {
      assert.deepEqual(rootField(await next()), message("two"));
      assert.deepEqual(rootField(await next()), message("three"));
    }
  });

  await t.test("after, a stranger is still refused", async () => {
    assert.equal(errorCode(await rig.client(after.url).subscribe(QUERY)()), "UNAUTHENTICATED");
  });

  await t.test("after, a restart goes unnoticed, and a client can resume", async () => {
    const head = await after.ada.ask("{ chatCursor }");
    await after.server.kill();
    await after.start();
    await send(after, "tea", "four");
    assert.deepEqual(rootField(await moved()), message("four"));
    const resumed = after.ada.subscribe(QUERY.replace('"tea"', `"tea", after: "${head}"`));
    assert.deepEqual(rootField(await resumed()), message("four"));
  });
}
