// The Compose stack's programs, scraped by a real Prometheus with the stack's own configuration.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { PATIENCE_MS } from "../gateway/processes.ts";
import { ask, assertOrderArrives, subscribe } from "./client.ts";
import { services, topology } from "./compose.ts";
import { Rehearsal } from "./rehearsal.ts";
import { read, ROOT, scratch } from "./tools.ts";

const MONITORING = join(ROOT, "deploy/helm/watcher/monitoring");

interface Dashboard {
  panels: { targets: { expr: string }[] }[];
  templating: { list: { name: string; query: string; allValue?: string }[] };
}

/** Its queries as Grafana sends them, with every variable set to All. */
function queries({ panels, templating }: Dashboard): string[] {
  const ofPanels = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
  const ofVariables = templating.list.flatMap(
    ({ query }) => /\((.*), \w+\)/.exec(query)?.[1] ?? [],
  );
  const values = new Map(templating.list.map(({ name, allValue }) => [`$${name}`, allValue]));
  values.set("$__rate_interval", "1m");
  return [...ofPanels, ...ofVariables].map((query) =>
    query.replace(/\$\w+/g, (name) => values.get(name) ?? assert.fail(`${name} is not defined`)),
  );
}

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

  async function values(query: string): Promise<number[]> {
    const url = rehearsal.localize("http://prometheus:9090/api/v1/query");
    const response = await fetch(url, { method: "POST", body: new URLSearchParams({ query }) });
    assert(response.ok, `${query}: ${await response.clone().text()}`);
    const { data } = (await response.json()) as { data: { result: { value: [number, string] }[] } };
    return data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
  }

  async function assertData(queries: string[]): Promise<void> {
    assert(queries.length > 0);
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(500)) {
      // A latency has percentiles only while there are requests.
      await ask(router(1), "{ ordersCursor }");
      const results = await Promise.all(queries.map(values));
      const empty = queries.filter((_, index) => results[index].length === 0);
      if (empty.length === 0 || Date.now() > deadline) return assert.deepEqual(empty, []);
    }
  }

  it("delivers an order through each router", async () => {
    await assertOrderArrives(router(1));
    await assertOrderArrives(router(2));
  });

  it("delivers the producer's events", async () => {
    // Stays open, so that there are deliveries and heartbeats to measure.
    statuses = subscribe(router(1), "subscription { orderStatusChanged { orderId } }");
    assert.match(JSON.stringify((await statuses.next()).value), /"orderId":"order-\d+"/);
  });

  it("has every target up", () => assertData(["count(up == 1) == 5"]));

  it("has data for every query of every dashboard", async () => {
    const folder = join(MONITORING, "dashboards");
    const dashboards = readdirSync(folder).map((file) => read(join(folder, file)));
    await assertData(dashboards.flatMap((json) => queries(JSON.parse(json) as Dashboard)));
  });

  it("has every series that an alert reads, and no alert fires", async () => {
    const selectors = read(join(MONITORING, "alerts.yaml")).match(/\w+\{job="watcher[^}]*\}/g);
    await assertData(selectors ?? []);
    assert.deepEqual(await values('ALERTS{alertstate="firing"}'), []);
  });
});
