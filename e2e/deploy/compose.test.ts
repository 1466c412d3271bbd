import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { describe, it } from "node:test";
import { services, topology } from "./compose.ts";
import { assertKnownVariables, isRust, Rehearsal } from "./rehearsal.ts";
import { read } from "./tools.ts";

describe("Compose with every line of .env.example turned on", () => {
  const all = services(read("deploy/compose/.env.example").replace(/^#(?=[A-Z])/gm, ""));
  const stack = topology(all);

  it("has the services of every profile, which are otherwise off", () => {
    const usual = services("");
    const added = Object.keys(all).filter((name) => !(name in usual));
    assert.deepEqual(added.sort(), ["apollo-router", "kong", "postgres", "rabbitmq"]);
  });

  it("mounts files that exist", () => {
    const sources = stack.containers.flatMap(({ mounts }) => Object.values(mounts));
    assert.deepEqual(
      sources.filter((source) => !existsSync(source)),
      [],
    );
  });

  it("publishes each port once, and on loopback", () => {
    const ports = Object.values(all).flatMap((service) => service.ports ?? []);
    assert.deepEqual(new Set(ports.map((port) => port.host_ip)), new Set(["127.0.0.1"]));
    assert.equal(new Set(ports.map((port) => port.published)).size, ports.length);
  });

  it("sets only variables that the programs read", () => {
    stack.containers.filter(isRust).forEach(assertKnownVariables);
  });

  it("gives the watcher settings that it starts with", async (t) => {
    const watcher = stack.containers.find(({ name }) => name === "watcher-1");
    assert(watcher?.env.WATCHER_ARCHIVE && watcher.env.WATCHER_SOURCE.startsWith("amqp://"));
    const rehearsal = await Rehearsal.of(stack);
    t.after(() => rehearsal.stop());
    await rehearsal.start(watcher, "http://localhost:4100/health");
  });
});
