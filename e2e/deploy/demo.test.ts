// `./dev demo` as a user starts it, scraped by a real Prometheus at the addresses that it prints.

import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freePort, PATIENCE_MS, Process } from "../gateway/processes.ts";
import { dashboardQueries, Prometheus } from "./prometheus.ts";
import { ROOT, scratch } from "./tools.ts";

test("every dashboard query has data from the demo", { timeout: 5 * PATIENCE_MS }, async (t) => {
  // With every feature, it reuses the build that the other tests run.
  const demo = new Process("the demo", [join(ROOT, "dev"), "demo"], { DEV_ALL_FEATURES: "1" });
  const printed = (label: string) =>
    new RegExp(`^  ${label} +(.+)$`, "m").exec(demo.output)?.[1] ?? assert.fail(`no ${label}`);
  t.after(async () => {
    await demo.quitWith("quit");
    rmSync(printed("Logs"), { recursive: true });
  });
  await demo.logs("DELIVERED");

  const serve = async (program: string, flags: string[]) => {
    const address = `127.0.0.1:${await freePort()}`;
    const server = new Process(program, [program, `--web.listen-address=${address}`, ...flags]);
    t.after(() => server.kill());
    await server.answers(`http://${address}/`);
    return `http://${address}`;
  };
  const routers = printed("GraphQL").split(" ");
  const jobs = {
    watcher: printed("Metrics").split(" "),
    "watcher-router": routers,
    "watcher-redis": [
      await serve("prometheus-redis-exporter", [`--redis.addr=${printed("Redis")}`]),
    ],
  };
  const config = {
    global: { scrape_interval: "1s" },
    scrape_configs: Object.entries(jobs).map(([job_name, urls]) => ({
      job_name,
      static_configs: [{ targets: urls.map((url) => new URL(url).host) }],
    })),
  };
  const folder = scratch();
  writeFileSync(join(folder, "config.yaml"), JSON.stringify(config));
  const flags = [`--config.file=${folder}/config.yaml`, `--storage.tsdb.path=${folder}`];
  const prometheus = new Prometheus(await serve("prometheus", flags), routers[0]);

  await prometheus.assertData(["count(up == 1) == 5", ...dashboardQueries()]);
});
