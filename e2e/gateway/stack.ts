// Everything behind a federation router: Kafka, Redis, two subgraphs and a watcher.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { compose, schemaFile } from "../supergraph/compose.ts";
import { freePort, Process } from "./processes.ts";

export const ROOT = resolve(import.meta.dirname, "../..");
const BIN = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");

export class Stack {
  readonly #folder = mkdtempSync(join(tmpdir(), "watcher-gateway-"));
  readonly #processes = new Map<string, Process>();
  readonly supergraph = join(this.#folder, "supergraph.graphql");

  launch(name: string, command: string[], env?: Record<string, string>): Process {
    const process = new Process(name, command, env);
    this.#processes.set(name, process);
    return process;
  }

  async start(): Promise<void> {
    const [redis, kafka] = [await this.#startRedis(), await this.#startKafka()];
    // The supergraph lists tasks too, which no test here selects.
    const ports: Record<string, number> = { tasks: await freePort() };
    const schemas = [];
    for (const name of ["orders", "notifications"]) {
      ports[name] = await freePort();
      const address = `127.0.0.1:${ports[name]}`;
      const flags = ["--listen", address, "--redis", redis, "--broker", kafka];
      await this.launch(name, [join(BIN, name), ...flags]).answers(`http://${address}/health`);
      schemas.push("--schema", `${name}=${schemaFile(name)}`);
    }
    writeFileSync(this.supergraph, compose(ports));

    const admin = `127.0.0.1:${await freePort()}`;
    const flags = [...schemas, "--redis", redis, "--source", kafka, "--admin-listen", admin];
    const watcher = this.launch("watcher", [join(BIN, "watcher"), "run", ...flags]);
    await watcher.answers(`http://${admin}/ready`);
  }

  async kill(name: string): Promise<void> {
    await this.#processes.get(name)?.kill();
  }

  /** The end of each process's output. */
  logs(): string {
    const tail = ({ name, output }: Process) => `--- ${name} ---\n${output.slice(-3000)}`;
    return [...this.#processes.values()].map(tail).join("\n");
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#processes.values()].map((process) => process.kill()));
    rmSync(this.#folder, { recursive: true, force: true });
  }

  async #startRedis(): Promise<string> {
    const port = String(await freePort());
    const flags = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", this.#folder];
    await this.launch("redis", ["redis-server", ...flags]).logs("Ready to accept connections");
    return `redis://127.0.0.1:${port}`;
  }

  async #startKafka(): Promise<string> {
    const [port, controller] = [String(await freePort()), String(await freePort())];
    const flags = ["--port", port, "--controller-port", controller, "--dir", this.#folder];
    await this.launch("kafka", [join(ROOT, "dev"), "kafka", ...flags]).logs("Kafka Server started");
    return `kafka://127.0.0.1:${port}`;
  }
}
