// What the dashboards and alerts ask, and a Prometheus to ask it of.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PATIENCE_MS } from "../gateway/processes.ts";
import { assertOrderArrives } from "./client.ts";
import { read, ROOT } from "./tools.ts";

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

export function dashboardQueries(): string[] {
  const folder = join(MONITORING, "dashboards");
  const dashboards = readdirSync(folder).map((file) => read(join(folder, file)));
  return dashboards.flatMap((json) => queries(JSON.parse(json) as Dashboard));
}

export function alertSelectors(): string[] {
  return read(join(MONITORING, "alerts.yaml")).match(/\w+\{job="watcher[^}]*\}/g) ?? [];
}

/** A Prometheus at `origin`, which scrapes the stack behind `router`. */
export class Prometheus {
  constructor(
    readonly origin: string,
    readonly router: string,
  ) {}

  async values(query: string): Promise<number[]> {
    const body = new URLSearchParams({ query });
    const response = await fetch(`${this.origin}/api/v1/query`, { method: "POST", body });
    assert(response.ok, `${query}: ${await response.clone().text()}`);
    const { data } = (await response.json()) as { data: { result: { value: [number, string] }[] } };
    return data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
  }

  async assertData(queries: string[]): Promise<void> {
    assert(queries.length > 0);
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(500)) {
      // A latency has percentiles only while there are requests and deliveries.
      await assertOrderArrives(this.router);
      const results = await Promise.all(queries.map((query) => this.values(query)));
      const empty = queries.filter((_, index) => results[index].length === 0);
      if (empty.length === 0 || Date.now() > deadline) return assert.deepEqual(empty, []);
    }
  }
}
