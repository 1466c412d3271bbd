import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { PATIENCE_MS } from "../gateway/processes.ts";
import { CLIENTS, headers, Operation, SAID, said } from "./clients.ts";
import { Rig, SCHEMA, until } from "./rig.ts";

const options = { timeout: 2 * PATIENCE_MS };

for (const [name, client] of Object.entries(CLIENTS)) {
  describe(`${name}, with Apollo Server as the emitter`, options, () => {
    const rig = new Rig();
    const run = (query: string, room = "") => new Operation(client, rig.url, query, { room });
    // With no keep-alive to push it out, an event must show by itself.
    before(() => rig.start("--keep-alive-interval=1h", "--heartbeat-interval=1h"));
    after(() => rig.stop());

    it("runs a query under its own identity", async () => {
      const seen = await run("query { caller }").next();
      assert.deepEqual(seen, { data: { caller: headers.authorization } });
    });

    it("is told what is wrong with an operation", async () => {
      const seen = await run("query { nonsense }").next();
      assert.deepEqual(seen, { code: "GRAPHQL_VALIDATION_FAILED" });
    });

    it("sees the event of its own mutation, a burst in order, and the end", async () => {
      const subscription = run(SAID, "lobby");
      await rig.isHeard("lobby");
      const mutation = run('mutation { say(room: "lobby", text: "héllo ✓") }');
      assert.deepEqual(await mutation.next(), { data: { say: true } });
      assert.deepEqual(await subscription.next(), said("héllo ✓"));

      const burst = Array.from({ length: 50 }, (_, n) => `${n}\r\n--graphql\n\n`);
      for (const text of burst) rig.say("lobby", text);
      for (const text of burst) assert.deepEqual(await subscription.next(), said(text));
      rig.close("lobby");
      assert.equal(await subscription.next(), "complete");
    });

    it("leaves nothing behind when it cancels", async () => {
      const subscription = run(SAID, "porch");
      await rig.isHeard("porch");
      rig.say("porch", "knock");
      assert.deepEqual(await subscription.next(), said("knock"));
      assert.equal(await rig.metric("subgraph_subscriptions"), 1);
      subscription.cancel();
      await until("its end", async () => (await rig.metric("subgraph_subscriptions")) === 0);
    });

    it("sees the code with which the router ends a stream", async () => {
      const subscription = run(SAID, "attic");
      await rig.isHeard("attic");
      rig.writeSchema(SCHEMA.replace("said", "shouted"));
      assert.deepEqual(await subscription.next(), { code: "SUBSCRIPTION_SCHEMA_RELOAD" });
    });
  });
}

describe("idle clients", options, () => {
  const rig = new Rig();
  before(() => rig.start("--keep-alive-interval=1s", "--heartbeat-interval=2s"));
  after(() => rig.stop());

  it("live on Apollo Server's heartbeats, and show no keep-alive", async (test) => {
    const subscribe = Object.values(CLIENTS);
    const all = subscribe.map((client) => new Operation(client, rig.url, SAID, { room: "hall" }));
    test.after(() => all.forEach((subscription) => subscription.cancel()));
    await until("streams", async () => (await rig.metric("client_streams")) === all.length);
    // A first check and four heartbeats each: longer than the router bears silence.
    const checks = 5 * (await rig.metric("subgraph_subscriptions"));
    await until("heartbeats", async () => (await rig.metric("callback_checks_total")) >= checks);
    rig.say("hall", "still there?");
    for (const subscription of all)
      assert.deepEqual(await subscription.next(), said("still there?"));
  });
});
