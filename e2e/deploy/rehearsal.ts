// Runs the containers of Compose or the chart as processes, with no container engine. Each gets
// its own command line and variables, with every address moved to a private loopback port.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort, Process } from "../gateway/processes.ts";
import { BIN, ROOT, run, scratch } from "./tools.ts";

export interface Container {
  name: string;
  /** The containers of one pod share its ports. */
  pod: string;
  /** With no registry and no tag. */
  image: string;
  argv: string[];
  env: Record<string, string>;
  /** From a path in the container to one here. */
  mounts: Record<string, string>;
  /** Its health check. */
  probe?: string;
}

export interface Topology {
  containers: Container[];
  /** The `POD:PORT` that an address leads to. */
  resolve(host: string, port: number): string;
}

const RUST_IMAGES = ["watcher", "watcher-router", "watcher-examples"];
const ADDRESS = /(?<=^|[/=@,"])([\w*.-]*):(\d+)\b/g;
const OWN_HOSTS = ["", "0.0.0.0", "127.0.0.1", "localhost"];

export function isRust(container: Container): boolean {
  return RUST_IMAGES.includes(container.image);
}

/** A program refuses an unknown flag, but ignores an unknown variable. */
export function assertKnownVariables({ name, argv: [program, subcommand], env }: Container): void {
  const subcommands = ["watcher", "loadtest"].includes(program) ? [subcommand] : [];
  const help = run(join(BIN, program), [...subcommands, "--help"]);
  const known = new Set(help.match(/\w+/g));
  const settings = Object.keys(env).filter((key) => /^(WATCHER|ROUTER|SUBGRAPH)_/.test(key));
  assert.deepEqual(
    settings.filter((key) => !known.has(key)),
    [],
    `${name} ignores these`,
  );
}

export class Rehearsal {
  readonly #topology: Topology;
  readonly #spare: number[];
  readonly #ports = new Map<string, number>();
  readonly #processes: Process[] = [];

  private constructor(topology: Topology, spare: number[]) {
    this.#topology = topology;
    this.#spare = spare;
  }

  static async of(topology: Topology): Promise<Rehearsal> {
    return new Rehearsal(topology, await Promise.all(Array.from({ length: 32 }, freePort)));
  }

  /** `text` as it must read here, for the container `from`. */
  localize(text: string, from?: Container): string {
    let local = text.replace(ADDRESS, (_, host: string, port: string) => {
      const isOwn = OWN_HOSTS.includes(host);
      const target = isOwn ? `${from?.pod}:${port}` : this.#topology.resolve(host, Number(port));
      return `127.0.0.1:${this.#port(target)}`;
    });
    for (const [inside, here] of Object.entries(from?.mounts ?? {})) {
      local = local.replace(new RegExp(`(?<=^|=)${inside}`, "g"), here);
    }
    for (const [, authority] of local.matchAll(/:\/\/([^/?;,\s"]*)/g)) {
      assert.match(authority, /(^|@)127\.0\.0\.1:\d+$/, `give every URL a port: ${text}`);
    }
    return local;
  }

  /** Starts Redis, Kafka and the project's own programs, and waits for their health checks. */
  async startAll(): Promise<void> {
    const all = this.#topology.containers;
    const brokers = all.filter(({ image }) => image === "redis" || image === "kafka");
    await Promise.all(brokers.map((broker) => this.#startBroker(broker)));
    const programs = all.filter((each) => isRust(each) || each.image === "watcher-worker");
    await Promise.all(programs.map((program) => this.start(program)));
  }

  async start(container: Container, probe = container.probe): Promise<void> {
    const [program, ...args] = container.argv.map((word) => this.localize(word, container));
    const env = Object.entries(container.env).map(([k, v]) => [k, this.localize(v, container)]);
    const command =
      container.image === "watcher-worker"
        ? [
            join(ROOT, ".dev/worker/bin/python3"),
            args[0].replace("/app", `${ROOT}/subgraphs/worker`),
          ]
        : [isRust(container) ? join(BIN, program) : program, ...args];
    const process = this.spawn(
      container.name,
      command,
      Object.fromEntries(env) as Container["env"],
    );
    if (probe) await process.answers(this.localize(probe, container));
  }

  spawn(name: string, command: string[], env: Container["env"] = {}): Process {
    const process = new Process(name, command, env);
    this.#processes.push(process);
    return process;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#processes.map((process) => process.kill()));
  }

  #port(target: string): number {
    const port = this.#ports.get(target) ?? this.#spare.pop();
    assert(port, "the rehearsal is out of ports");
    this.#ports.set(target, port);
    return port;
  }

  async #startBroker(broker: Container): Promise<void> {
    const folder = scratch();
    if (broker.image === "redis") {
      const port = String(this.#port(`${broker.pod}:6379`));
      const command = [...broker.argv, "--bind", "127.0.0.1", "--port", port, "--dir", folder];
      return this.spawn("redis", command).logs("Ready to accept connections");
    }
    // As Apache's image does, this turns KAFKA_A_B into the property a.b.
    const { KAFKA_HEAP_OPTS: heap, ...env } = broker.env;
    const properties = Object.entries({ ...env, KAFKA_LOG_DIRS: join(folder, "data") }).map(
      ([key, value]) =>
        `${key.toLowerCase().split("_").slice(1).join(".")}=${this.localize(value, broker)}\n`,
    );
    const file = join(folder, "server.properties");
    writeFileSync(file, properties.join(""));
    const jars = readdirSync(join(ROOT, ".dev")).find((name) => /^kafka-\d+$/.test(name));
    assert(jars, "Kafka is missing: ./dev test --all downloads it");
    const jvm = [heap, "-XX:TieredStopAtLevel=1", "-cp", join(ROOT, ".dev", jars, "*")];
    const cluster = "cmVoZWFyc2FsLWthZmthIQ";
    run("java", [...jvm, "kafka.tools.StorageTool", "format", "-c", file, "-t", cluster]);
    await this.spawn("kafka", ["java", ...jvm, "kafka.Kafka", file]).logs("Kafka Server started");
  }
}
