// Nobody reads another's feed: by JWT at the notifications example, and by --bind-header.

import assert from "node:assert/strict";
import { createHmac, createSign, generateKeyPairSync, type KeyObject } from "node:crypto";
import { join } from "node:path";
import { test } from "node:test";

import { freePort } from "../gateway/processes.ts";
import { compose, schemaFile } from "../supergraph/compose.ts";
import { BIN, errorCode, Rig, ROOT, rootField, run } from "./rig.ts";

const SECRET = "a secret that only these tests use";
const SCHEMA = schemaFile("notifications");
const NOTIFICATIONS = join(BIN, "notifications");

const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;

function bearer(claims: object, key: string | KeyObject = SECRET, alg = "HS256") {
  const encode = (json: object) => Buffer.from(JSON.stringify(json)).toString("base64url");
  const signed = `${encode({ alg })}.${encode({ exp: inSeconds(3600), ...claims })}`;
  const signature =
    typeof key === "string"
      ? createHmac("sha256", key).update(signed).digest("base64url")
      : createSign("sha256").update(signed).sign(key, "base64url");
  return { authorization: `Bearer ${signed}.${signature}` };
}

async function startNotifications(rig: Rig, redis: string, ...flags: string[]) {
  const port = await freePort();
  const command = [NOTIFICATIONS, "--listen", `127.0.0.1:${port}`, "--redis", redis, ...flags];
  await rig.launch("notifications", command).answers(`http://127.0.0.1:${port}/health`);
  return { port, direct: `http://127.0.0.1:${port}/graphql` };
}

const feed = (user: string) => `{ notifications(userId: "${user}") { message read } }`;
const send = (user: string, message: string) =>
  `mutation { sendNotification(userId: "${user}", type: PROMOTION, message: "${message}") { id } }`;
const received = (user: string, after: string) =>
  `subscription { notificationReceived(userId: "${user}", after: "${after}") { message cursor } }`;

interface Notification {
  id: string;
  message: string;
  cursor: string;
}

test("with a JWT key, notifications serves only the token's user", async (t) => {
  const rig = new Rig(t);
  const redis = await rig.redis();
  const keyFile = rig.write("key", `\ufeff${SECRET}\r\n`);
  const { port, direct } = await startNotifications(rig, redis.url, "--jwt-key-file", keyFile);
  await rig.watcher("--schema", `notifications=${SCHEMA}`, "--redis", redis.url);
  // No test here selects a field of the other two.
  const ports = { notifications: port, orders: await freePort(), tasks: await freePort() };
  const url = await rig.router("--supergraph", rig.write("supergraph.graphql", compose(ports)));
  const [ada, grace] = ["ada", "grace"].map((sub) => rig.client(url, bearer({ sub })));

  const head = await ada.ask("{ notificationsCursor }");
  const adas = ada.subscribe(received("ada", head));
  const { id } = await ada.ask<Notification>(send("ada", "first"));
  const { cursor } = rootField<Notification>(await adas());
  await ada.ask(send("ada", "second"));
  await grace.ask(send("grace", "hers"));

  await t.test("another's subscription is not joined, and their cursor opens nothing", async () => {
    for (const after of [head, cursor]) {
      assert.equal(errorCode(await grace.subscribe(received("ada", after))()), "FORBIDDEN");
    }
    const own = await grace.subscribe(received("grace", cursor))();
    assert.equal(rootField<Notification>(own).message, "hers");
    const records = await redis.client.keys("sub:*");
    const forced = await Promise.all(records.map((key) => redis.client.hget(key, "match")));
    assert.deepEqual(forced.sort(), ['{"userId":"ada"}', '{"userId":"grace"}']);
  });

  await t.test("queries and mutations are confined too", async () => {
    const mark = `mutation { markNotificationRead(id: "${id}") { read } }`;
    assert.equal(errorCode(await grace.respond(feed("ada"))), "FORBIDDEN");
    assert.equal(errorCode(await grace.respond(send("ada", "forged"))), "FORBIDDEN");
    assert.equal((await grace.respond(mark)).errors?.[0].message, "there is no such notification");
    const unread = ["second", "first"].map((message) => ({ message, read: false }));
    assert.deepEqual(await ada.ask(feed("ada")), unread);
    assert.deepEqual(await ada.ask(mark), { read: true });
  });

  await t.test("so are the entities that a federation router asks for", async () => {
    const order = JSON.stringify({ id: "1", userId: "ada", total: 2 });
    await redis.client.xadd("orders.new", "*", "data", order);
    assert.equal(rootField<Notification>(await adas()).message, "second");
    const { message } = rootField<Notification>(await adas());
    const entities = `{ _entities(representations: [
      { __typename: "Notification", id: "${id}" }, { __typename: "Order", id: "1" }
    ]) { ... on Notification { message } ... on Order { notifications { message } } } }`;
    const seenBy = (sub: string) => rig.client(direct, bearer({ sub })).ask(entities);
    assert.deepEqual(await seenBy("ada"), [{ message: "first" }, { notifications: [{ message }] }]);
    assert.deepEqual(await seenBy("grace"), [null, { notifications: [] }]);
  });

  await t.test("an unusable token is refused", async () => {
    const { authorization } = bearer({ sub: "ada" });
    for (const headers of [
      {} as Record<string, string>,
      { authorization: "Bearer nonsense" },
      { authorization: authorization.slice(0, -3) },
      { authorization: bearer({ sub: "ada" }, "", "none").authorization.replace(/[^.]*$/, "") },
      bearer({ sub: "ada" }, "another key"),
      bearer({ sub: "ada", exp: inSeconds(-2) }),
      bearer({ sub: "ada", exp: undefined }),
      bearer({ sub: "ada", exp: 1e19 }),
      bearer({ sub: "ada", nbf: inSeconds(3000) }),
      bearer({ sub: "ada", aud: "another service" }),
      bearer({ sub: "" }),
    ]) {
      const client = rig.client(url, headers);
      const results = [client.respond(feed("ada")), client.subscribe(received("ada", head))()];
      const codes = (await Promise.all(results)).map(errorCode);
      assert.deepEqual(codes, ["UNAUTHENTICATED", "UNAUTHENTICATED"], JSON.stringify(headers));
    }
    await rig
      .client(url, { authorization: authorization.replace("Bearer", "bearer ") })
      .ask(feed("ada"));
  });

  await t.test("a subscription ends when its token does", async () => {
    // On a busy machine a short-lived token can expire on its way in, so lives grow.
    for (let life = 2; ; life *= 2) {
      const exp = inSeconds(life);
      const brief = rig.client(url, bearer({ sub: "alan", exp })).subscribe(received("alan", head));
      const code = errorCode(await brief());
      assert.ok(Date.now() >= 1000 * exp, `${String(code)} came early`);
      if (code !== "UNAUTHENTICATED") return assert.equal(code, "SUBSCRIPTION_EXPIRED");
    }
  });
});

test("an RSA public key verifies RS256 alone, for one issuer and audience", async (t) => {
  const rig = new Rig(t);
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const pem = publicKey.export({ type: "spki", format: "pem" }).toString().trim();
  const flags = ["--jwt-key", pem, "--jwt-issuer", "login", "--jwt-audience", "shop"];
  const { direct } = await startNotifications(rig, (await rig.redis()).url, ...flags);
  const code = async (headers: Record<string, string>) =>
    errorCode(await rig.client(direct, headers).respond(feed("ada"))) ?? "served";
  const claims = { sub: "ada", iss: "login", aud: "shop" };
  assert.equal(await code(bearer(claims, privateKey, "RS256")), "served");
  assert.equal(await code(bearer(claims, pem)), "UNAUTHENTICATED");
  for (const change of [
    { iss: "x" },
    { iss: undefined },
    { aud: "x" },
    { aud: undefined },
    { aud: 1 },
  ]) {
    assert.equal(
      await code(bearer({ ...claims, ...change }, privateKey, "RS256")),
      "UNAUTHENTICATED",
    );
  }
});

test("an unusable key stops notifications from starting", async () => {
  for (const [variable, value, cause] of [
    ["SUBGRAPH_JWT_KEY", "", /at least 32 bytes/],
    ["SUBGRAPH_JWT_KEY", "-----BEGIN CERTIFICATE-----", /not an RSA public key/],
    ["SUBGRAPH_JWT_KEY", `{"kty":"RSA","n":"${SECRET}"}`, /JWK/],
    ["SUBGRAPH_JWT_KEY_FILE", "missing.pem", /missing.pem/],
    ["SUBGRAPH_JWT_ISSUER", "login", /required/],
  ] as const) {
    await assert.rejects(
      run(ROOT, [NOTIFICATIONS, "--print-schema"], { [variable]: value }),
      cause,
    );
  }
});

test("--bind-header confines each client of the router to its header's events", async (t) => {
  const rig = new Rig(t);
  const [redis, port] = [await rig.redis(), await freePort()];
  const schema = rig.write(
    "inbox.graphql",
    `directive @watch(topics: [String!]!) on FIELD_DEFINITION
    directive @after on ARGUMENT_DEFINITION
    directive @cursor on FIELD_DEFINITION
    type Query { head: String! @cursor }
    type Subscription { inbox(after: String @after): Letter! @watch(topics: ["letters"]) }
    type Letter { message: String! cursor: String @cursor }`,
  );
  const binding = ["--subgraph-listen", `127.0.0.1:${port}`, "--bind-header", "X-User=to.id"];
  await rig.watcher("--schema", schema, "--redis", redis.url, ...binding);
  const url = await rig.routerFor(schema, port, "--forward-header", "x-user");
  const inbox = (after: string, headers = {}) =>
    rig
      .client(url, headers)
      .subscribe(`subscription { inbox(after: "${after}") { message cursor } }`);

  // The same operation from both, which the router must not share between them.
  const head = await rig.client(url).ask("{ head }");
  const [adas, graces] = ["ada", "grace"].map((user) => inbox(head, { "x-user": user }));
  for (const [id, message] of [
    ["ada", "first"],
    ["ada", "second"],
    ["grace", "hers"],
  ]) {
    await redis.client.xadd("letters", "*", "data", JSON.stringify({ to: { id }, message }));
  }
  const { message, cursor } = rootField<Notification>(await adas());
  assert.equal(message, "first");
  for (const next of [graces, inbox(cursor, { "x-user": "grace" })]) {
    assert.equal(rootField<Notification>(await next()).message, "hers");
  }
  assert.equal(errorCode(await inbox(cursor)()), "FORBIDDEN");
});
