// The Compose stack's programs, scraped by a real Prometheus with the stack's own configuration.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { PATIENCE_MS } from "../gateway/processes.ts";
import { assertOrderArrives, subscribe } from "./client.ts";
import { services, topology } from "./compose.ts";
import { alertSelectors, dashboardQueries, Prometheus } from "./prometheus.ts";
import { Rehearsal } from "./rehearsal.ts";
import { read, scratch } from "./tools.ts";

describe("the Compose stack, run as processes", { timeout: 5 * PATIENCE_MS }, () => {
  const stack = topology(services(""));
  const container = (name: string) =>
    stack.containers.find((c) => c.name === name) ?? assert.fail();
  let rehearsal: Rehearsal;
  let statuses: AsyncIterableIterator<unknown> | undefined;
  const router = (n: number) => rehearsal.localize(`http://router-${n}:4000/graphql`);

  before(async () => {
    rehearsal = await Rehearsal.of(stack);
    await rehearsal.startAll();
    const exporter = container("redis-exporter");
    await rehearsal.start({ ...exporter, argv: ["prometheus-redis-exporter", ...exporter.argv] });

    const [prometheus, folder] = [container("prometheus"), scratch()];
    const config = read(prometheus.mounts["/etc/prometheus/prometheus.yml"]);
    const mounted = config.replace(/\/etc\/[\w/.]+/g, (path) => prometheus.mounts[path]);
    writeFileSync(join(folder, "config.yaml"), rehearsal.localize(mounted));
    const flags = [`--config.file=${folder}/config.yaml`, `--storage.tsdb.path=${folder}`];
    const argv = ["prometheus", "--web.listen-address=0.0.0.0:9090", ...flags];
    await rehearsal.start({ ...prometheus, argv });
  });

  after(async () => {
    await statuses?.return?.();
    await rehearsal.stop();
  });

  const monitor = () => new Prometheus(rehearsal.localize("http://prometheus:9090"), router(1));

  it("delivers an order through each router", async () => {
    await assertOrderArrives(router(1));
    await assertOrderArrives(router(2));
  });

  it("delivers the producer's events", async () => {
    // Stays open, so that there are deliveries and heartbeats to measure.
    statuses = subscribe(router(1), "subscription { orderStatusChanged { orderId } }");
    assert.match(JSON.stringify((await statuses.next()).value), /"orderId":"order-\d+"/);
  });

  it("has every target up", () => monitor().assertData(["count(up == 1) == 5"]));

  it("has data for every query of every dashboard", () => monitor().assertData(dashboardQueries()));

  it("has every series that an alert reads, and no alert fires", async () => {
    await monitor().assertData(alertSelectors());
    assert.deepEqual(await monitor().values('ALERTS{alertstate="firing"}'), []);
  });
});
