// What every SDK's registrar must do: the shared vectors, and then Redis and the router in trouble.
// Each SDK has a driver, a small server that turns a `Call` into a call of the installed package.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import type { TestContext } from "node:test";

import type { Redis } from "ioredis";

import { freePort } from "../gateway/processes.ts";
import { post, Rig, until } from "./rig.ts";
import { standInRouter } from "./stand-in.ts";
import { readVectors, type Registration } from "./vectors.ts";

/** As docs/SUBGRAPHS.md gives it. */
const ACL =
  "~app:sub:* ~app:watcher:{chat}:log ~app:watcher:{chat}:meta " +
  "+multi +exec +del +hset +expire +xadd +hget +ping +info";

/** The fields of a vector, with where Redis is. */
type Call = object & { redis?: string; isCluster?: boolean; [field: string]: unknown };

interface Outcome {
  value?: string | null;
  refusal?: { status: number; code: string };
  message?: string;
  invalid?: string;
}

const ACCEPTED = { value: null };

export async function testContract(t: TestContext, driverCommand: string[]): Promise<void> {
  const rig = new Rig(t);
  const [redis, router, port] = [await rig.redis(), await standInRouter(t), await freePort()];
  // Nothing listens at the proxy, so a check that went through it would fail.
  const proxy = `http://127.0.0.1:${await freePort()}`;
  const env = { http_proxy: proxy, no_proxy: "", NO_PROXY: "", NODE_USE_ENV_PROXY: "1" };
  const driver = await rig.app(driverCommand, port, env);
  const vectors = readVectors(router.port);
  const call = async (action: "register" | "head" | "allow", fields: Call) => {
    const body = { redis: redis.url, subgraph: "chat", ...fields };
    return (await (await post(`http://127.0.0.1:${port}/${action}`, body)).json()) as Outcome;
  };
  const [plain] = vectors.registrations;
  const register = (fields?: Call) => call("register", { request: plain.request, ...fields });
  const asUser = async (name: string, rules: string) => {
    await redis.client.call("ACL", "SETUSER", name, "on", ">secret", ...rules.split(" "));
    return { redis: redis.url.replace("//", `//${name}:secret@`), prefix: "app:" };
  };
  const step = (name: string, body: () => Promise<void>) =>
    t.test(name, async () => {
      router.checks = [];
      await redis.client.flushall();
      await body();
    });

  for (const vector of vectors.registrations) {
    await step(vector.name, async () => {
      router.answers = vector.answers ?? [];
      const began = Date.now();
      const outcome = await call("register", { ...vector });
      const { subscriptionId: id, verifier } = vector.record;
      const body = { kind: "subscription", action: "check", id, verifier };
      const check = { type: "application/json", protocol: "callback/1.0", body };
      assert.deepEqual(router.checks, Array<unknown>(vector.checks).fill(check));
      if (vector.refusal) {
        assert.deepEqual(outcome.refusal, vector.refusal);
        assert.doesNotMatch(String(outcome.message), /hunter2/);
        assert.equal(await redis.client.dbsize(), 0);
      } else {
        assert.deepEqual(outcome, ACCEPTED);
        await assertStored(redis.client, vector, began);
      }
    });
  }

  await step("origins", async () => {
    for (const vector of vectors.origins) {
      const { refusal, invalid } = await call("allow", vector);
      assert.equal(invalid ?? refusal?.code ?? "allowed", vector.verdict, JSON.stringify(vector));
    }
  });

  await step("invalid settings", async () => {
    for (const pattern of vectors.invalidPatterns) {
      assert.match(String((await register({ allow: [pattern] })).invalid), /pattern/, pattern);
    }
    for (const names of vectors.invalidNames) {
      assert.match(String((await register(names)).invalid), /must/, JSON.stringify(names));
    }
  });

  await step("registering again replaces the whole record", async () => {
    await register({ grant: { match: { user: "7" } } });
    const [key] = await redis.client.keys("sub:*");
    const first = await redis.client.hgetall(key);
    await register();
    const second = await redis.client.hgetall(key);
    assert.deepEqual([first.match, second.match], ['{"user":"7"}', undefined]);
    assert.notEqual(first.nonce, second.nonce);
  });

  await step("a check outlives a closed connection, but not a silent router", async () => {
    router.answers = ["hang up"];
    assert.deepEqual(await register(), ACCEPTED);
    router.answers = ["silence"];
    assert.match(String((await register()).message), /did not answer within 5s/);
  });

  await step("the manual's ACL is enough, and the head is what a watcher stored", async () => {
    const user = await asUser("chat", ACL);
    assert.deepEqual(await register(user), ACCEPTED);
    assert.match(String((await call("head", user)).message), /no watcher/);
    await redis.client.hset("app:watcher:{chat}:meta", "head", "1abc");
    assert.deepEqual(await call("head", user), { value: "1abc" });
  });

  await step("a record that cannot be announced is withdrawn", async () => {
    // Its TTL of an hour cannot be what removes it.
    const { request } = vectors.registrations.find(({ ttl }) => ttl === 3600) ?? assert.fail();
    const outcome = await register({ ...(await asUser("mute", `${ACL} -xadd`)), request });
    assert.equal(outcome.refusal?.status, 503);
    await until("the record to go", async () => (await redis.client.dbsize()) === 0);
  });

  await step("a connection that has just died costs nobody a subscription", async () => {
    for (let round = 0; round < 5; round++) {
      await redis.client.call("CLIENT", "KILL", "TYPE", "normal");
      assert.deepEqual(await register(), ACCEPTED);
    }
  });

  await step("Redis in trouble is a 503 that says why, and no verifier is logged", async () => {
    const refused = await register(await asUser("reader", `${ACL} -hset`));
    assert.match(String(refused.message), /Redis refused the command/);
    await redis.client.config("SET", "maxmemory", 1);
    assert.match(String((await register()).message), /Redis is out of memory/);
    await redis.server.kill();
    const down = await register();
    assert.deepEqual(down.refusal, { status: 503, code: "SERVICE_UNAVAILABLE" });
    assert.match(String(down.message), /Redis is unavailable/);
    await redis.restart();
    await until("a registration", async () => (await register()).value === null);
    assert.doesNotMatch(driver.output, /hunter2/);
  });

  await step("registering works across cluster slots", async () => {
    const bus = ["--cluster-port", String(await freePort()), "--cluster-announce-ip", "127.0.0.1"];
    const { client, url } = await rig.redis("--cluster-enabled", "yes", ...bus);
    await client.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383);
    await until("the cluster", async () => (await client.cluster("INFO")).includes("state:ok"));
    const began = Date.now();
    assert.deepEqual(await register({ redis: url, isCluster: true }), ACCEPTED);
    await assertStored(client, plain, began);
  });
}

async function assertStored(redis: Redis, vector: Registration, began: number): Promise<void> {
  const key = createHash("sha256").update(vector.record.callbackUrl).digest("hex").slice(0, 32);
  const hash = vector.recordKey.replace("{key}", key);
  const { nonce, createdAt, ...record } = await redis.hgetall(hash);
  assert.deepEqual(record, vector.record);
  assert.ok(began <= Number(createdAt) && Number(createdAt) <= Date.now(), createdAt);

  const spent = 1000 * vector.ttl - (await redis.pttl(hash));
  assert.ok(spent >= 0 && spent <= Date.now() - began + 1, `${spent} ms of the TTL are gone`);

  const entry = vector.logEntry.map((it) => it.replace("{key}", key).replace("{nonce}", nonce));
  const log = await redis.xrange(vector.logKey, "-", "+");
  assert.deepEqual(
    log.map(([, fields]) => fields),
    [entry],
  );
}
