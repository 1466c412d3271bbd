// The Compose stack, as docker-compose resolves it.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { launch } from "./dockerfile.ts";
import type { Topology } from "./rehearsal.ts";
import { run, scratch, tool } from "./tools.ts";

export interface Service {
  image?: string;
  build?: { target: string };
  entrypoint: string[] | null;
  command: string[] | null;
  environment?: Record<string, string | null>;
  volumes?: { type: string; source: string; target: string }[];
  ports?: { host_ip?: string; published: string }[];
  healthcheck?: { test: string[] };
}

/** The services that a `.env` of this text turns on. */
export function services(dotEnv: string): Record<string, Service> {
  const file = join(scratch(), ".env");
  writeFileSync(file, dotEnv);
  const args = ["-f", "deploy/compose/compose.yaml", "--env-file", file, "config", "--format=json"];
  const config = run(tool("docker-compose"), args, {});
  return (JSON.parse(config) as { services: Record<string, Service> }).services;
}

export function topology(services: Record<string, Service>): Topology {
  const containers = Object.entries(services).map(([name, service]) => {
    const image = service.build?.target ?? (service.image ?? "").replace(/.*\/|:.*/g, "");
    const set = Object.entries(service.environment ?? {}).filter(([, value]) => value !== null);
    const env = Object.fromEntries(set) as Record<string, string>;
    const binds = service.volumes?.filter(({ type }) => type === "bind") ?? [];
    return {
      name,
      pod: name,
      image,
      ...launch(image, { entrypoint: service.entrypoint, args: service.command, env }),
      mounts: Object.fromEntries(binds.map(({ source, target }) => [target, source])),
      probe: service.healthcheck?.test.find((word) => word.startsWith("http://")),
    };
  });
  return { containers, resolve: (host, port) => `${host}:${port}` };
}
