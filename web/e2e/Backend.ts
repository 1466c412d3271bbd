/** A private Redis, the subgraphs, a watcher and two routers, and what a test does behind the app's back. */

import { resolve } from "node:path";

import { freePort, Process } from "../../e2e/gateway/processes";

const ROOT = resolve(import.meta.dirname, "../..");
const BINARIES = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");
const SUBGRAPHS = ["orders", "notifications", "tasks"];

/** The app is built once, so its own address and its routers' stay the same from test to test. */
export interface Site {
  origin: string;
  routers: [string, string];
}

export const freeAddress = async () => `127.0.0.1:${await freePort()}`;
export const graphqlUrl = (address: string) => `http://${address}/graphql`;

export class Backend {
  readonly #site: Site;
  readonly #processes = new Map<string, Process>();
  #redis = "";
  #admin = "";

  constructor(site: Site) {
    this.#site = site;
  }

  async start(): Promise<void> {
    const port = String(await freePort());
    this.#redis = `redis://127.0.0.1:${port}`;
    await this.#run("redis", "redis-server", { bind: "127.0.0.1", port, save: "" }).logs(
      "Ready to accept connections",
    );
    const [urls] = await Promise.all([
      Promise.all(SUBGRAPHS.map((name) => this.#startSubgraph(name))),
      this.#startWatcher(),
    ]);
    await Promise.all(this.#site.routers.map((listen, n) => this.#startRouter(n, listen, urls)));
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#processes.values()].map((child) => child.kill()));
  }

  logs(): string {
    return [...this.#processes].map(([name, { output }]) => `== ${name}\n${output}`).join("\n");
  }

  async startWorker(step = 50): Promise<void> {
    const python = `${ROOT}/.dev/worker/bin/python3`;
    const flags = { redis: this.#redis, step: String(step) };
    await this.#run("worker", python, flags, `${ROOT}/subgraphs/worker/worker.py`).logs(
      "publishing progress",
    );
  }

  /** With SIGKILL. The app begins on `router1`. */
  async kill(name: "router1" | "router2"): Promise<void> {
    await this.#processes.get(name)!.kill();
  }

  /** How many subscriptions the watcher serves. */
  async subscriptions(): Promise<number> {
    const metrics = await (await fetch(`http://${this.#admin}/metrics`)).text();
    const series = [...metrics.matchAll(/^watcher_subscriptions(?:\{.*\})? (\S+)$/gm)];
    return series.reduce((sum, [, value]) => sum + Number(value), 0);
  }

  placeOrder(): Promise<string> {
    const item = `{ productId: "mug", name: "Stoneware mug", quantity: 1, price: 14.75 }`;
    return this.mutate(`placeOrder(input: { items: [${item}] })`);
  }

  moveOrder(id: string, status: string): Promise<string> {
    return this.mutate(`updateOrderStatus(orderId: "${id}", status: ${status})`);
  }

  notify(message: string, user = "demo"): Promise<string> {
    const text = JSON.stringify(message);
    return this.mutate(`sendNotification(userId: "${user}", type: SYSTEM_ALERT, message: ${text})`);
  }

  createTask(title: string): Promise<string> {
    return this.mutate(`createTask(jobId: "warehouse", title: ${JSON.stringify(title)})`);
  }

  /** Runs `field` on the second router, and answers with the id of its result. */
  async mutate(field: string): Promise<string> {
    const response = await fetch(graphqlUrl(this.#site.routers[1]), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ query: `mutation { result: ${field} { id } }` }),
    });
    const body = (await response.json()) as { data?: { result: { id: string } } | null };
    if (!body.data) throw new Error(`${field} failed: ${JSON.stringify(body)}`);
    return body.data.result.id;
  }

  get #broker(): string {
    return this.#redis.replace("redis:", "redis+stream:");
  }

  /** Answers with the router's `--subgraph-url` for it. */
  async #startSubgraph(name: string): Promise<string> {
    const listen = await freeAddress();
    const flags = { listen, redis: this.#redis, broker: this.#broker };
    await this.#run(name, `${BINARIES}/${name}`, flags).answers(`http://${listen}/health`);
    return `${name}=${graphqlUrl(listen)}`;
  }

  async #startWatcher(): Promise<void> {
    this.#admin = await freeAddress();
    const flags = {
      schema: SUBGRAPHS.map((name) => `${name}=${ROOT}/subgraphs/${name}/schema.graphql`),
      redis: this.#redis,
      source: [this.#broker, `redis=${this.#broker}`],
      "admin-listen": this.#admin,
    };
    await this.#run("watcher", `${BINARIES}/watcher`, flags, "run").answers(
      `http://${this.#admin}/ready`,
    );
  }

  async #startRouter(index: number, listen: string, subgraphUrls: string[]): Promise<void> {
    await this.#run(`router${index + 1}`, `${BINARIES}/watcher-router`, {
      supergraph: `${ROOT}/subgraphs/supergraph.graphql`,
      "subgraph-url": subgraphUrls,
      "cors-origin": this.#site.origin,
      listen,
      "callback-listen": await freeAddress(),
    }).answers(`http://${listen}/health`);
  }

  #run(
    name: string,
    program: string,
    flags: Record<string, string | string[]>,
    ...leading: string[]
  ): Process {
    const options = Object.entries(flags).flatMap(([flag, values]) =>
      [values].flat().flatMap((value) => [`--${flag}`, value]),
    );
    const child = new Process(name, [program, ...leading, ...options]);
    this.#processes.set(name, child);
    return child;
  }
}
