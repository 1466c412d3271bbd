// The chart's manifests, and the containers that Kubernetes would make of them.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { launch } from "./dockerfile.ts";
import type { Container, Topology } from "./rehearsal.ts";
import { ROOT, run, scratch, tool } from "./tools.ts";

export const NAMESPACE = "shop";
export const EXAMPLES = readdirSync(join(ROOT, "deploy/helm/examples"));

type Labels = Record<string, string>;
interface Probe {
  httpGet?: { path: string; port: string };
}

export interface ContainerSpec {
  name: string;
  image: string;
  command?: string[];
  args?: string[];
  env?: {
    name: string;
    value?: string;
    valueFrom?: { fieldRef?: { fieldPath: string }; secretKeyRef?: { name: string; key: string } };
  }[];
  ports?: { name: string; containerPort: number }[];
  volumeMounts?: { name: string; mountPath: string }[];
  startupProbe?: Probe;
  readinessProbe?: Probe;
}

interface Pod {
  metadata: { labels: Labels };
  spec: {
    containers: ContainerSpec[];
    initContainers?: ContainerSpec[];
    volumes?: { name: string; configMap?: { name: string }; secret?: { secretName: string } }[];
  };
}

export interface Manifest<Spec = unknown> {
  apiVersion: string;
  kind: string;
  metadata: { name: string; labels: Labels };
  data?: Record<string, string>;
  spec: Spec;
}

export type Workload = Manifest<{ template: Pod; serviceName?: string }>;
export type Service = Manifest<{
  selector: Labels;
  ports: { name: string; port: number; targetPort?: string }[];
}>;

/** What an operator would have put in the Secrets that the examples name. */
const SECRETS: Record<string, Record<string, string>> = {
  redis: { url: "rediss://:secret@redis.example.com:6380" },
  archive: { url: "postgres://watcher:secret@postgres.example.com:5432/watcher" },
  kafka: { password: "secret\n" },
  "redis-ca": { "ca.pem": "" },
};

export function example(name: string): string {
  return `--values=deploy/helm/examples/${name}.yaml`;
}

export function schema(name: string): string {
  return `--set-file=schemas.${name}=subgraphs/${name}/schema.graphql`;
}

export function helm(command: "lint" | "template", values: string[]): string {
  const subject = command === "lint" ? ["--strict"] : ["demo"];
  const where = [`--namespace=${NAMESPACE}`, "--kube-version=1.30.0"];
  return run(tool("helm"), [command, ...subject, "deploy/helm/watcher", ...where, ...values]);
}

export function selects(selector: Labels, labels: Labels): boolean {
  return Object.entries(selector).every(([key, value]) => labels[key] === value);
}

export class Release implements Topology {
  readonly manifests: Manifest[];
  readonly workloads: Workload[];
  readonly services: Service[];
  readonly containers: Container[];

  constructor(values: string[]) {
    const documents = parseAllDocuments(helm("template", values));
    assert.deepEqual(
      documents.flatMap(({ errors }) => errors),
      [],
    );
    this.manifests = documents.map((document) => document.toJS() as Manifest).filter(Boolean);
    this.workloads = [...this.all<Workload>("Deployment"), ...this.all<Workload>("StatefulSet")];
    this.services = this.all<Service>("Service");
    this.containers = this.workloads.flatMap((workload) =>
      workload.spec.template.spec.containers.map((spec) => this.container(workload, spec)),
    );
  }

  all<Kind extends Manifest>(kind: string): Kind[] {
    return this.manifests.filter((manifest) => manifest.kind === kind) as Kind[];
  }

  behind(service: Service): Workload[] {
    return this.workloads.filter(({ spec }) =>
      selects(service.spec.selector, spec.template.metadata.labels),
    );
  }

  /** Through a Service's name, or a pod's name under a headless one. Others lead nowhere. */
  resolve(host: string, port: number): string {
    const name = new RegExp(`^[^.]+\\.([^.]+)\\.${NAMESPACE}\\.svc\\.cluster\\.local$`).exec(
      host,
    )?.[1];
    const service = this.services.find(({ metadata }) => metadata.name === (name ?? host));
    if (!service) return `${host}:${port}`;
    const [workload] = this.behind(service);
    if (name) assert.equal(workload.spec.serviceName, name);
    const exposed = service.spec.ports.find((each) => each.port === port);
    assert(exposed, `${host} has no port ${port}`);
    const ports = workload.spec.template.spec.containers.flatMap((each) => each.ports ?? []);
    const target = ports.find(({ name }) => name === exposed.targetPort);
    return `${workload.metadata.name}:${target?.containerPort ?? port}`;
  }

  /** The container in the workload's first pod. */
  container({ metadata: { name: pod }, spec: workload }: Workload, spec: ContainerSpec): Container {
    const fields: Labels = {
      "metadata.name": `${pod}-0`,
      "metadata.namespace": NAMESPACE,
      "status.podIP": "127.0.0.1",
    };
    const env: Labels = {};
    const expand = (text: string) =>
      text.replace(/\$\((\w+)\)/g, (all, name: string) => env[name] ?? all);
    for (const { name, value, valueFrom: { fieldRef, secretKeyRef: secret } = {} } of spec.env ??
      []) {
      if (fieldRef) env[name] = fields[fieldRef.fieldPath];
      else env[name] = secret ? SECRETS[secret.name][secret.key] : expand(value ?? "");
    }
    const image = spec.image.replace(/.*\/|:.*/g, "");
    const probe = (spec.readinessProbe ?? spec.startupProbe)?.httpGet;
    const port = spec.ports?.find(({ name }) => name === probe?.port)?.containerPort;
    const mounts = (spec.volumeMounts ?? []).map(({ name, mountPath }) => {
      return [mountPath, this.#volume(workload.template, name)] as const;
    });
    return {
      name: `${pod}/${spec.name}`,
      pod,
      image,
      ...launch(image, {
        entrypoint: spec.command?.map(expand),
        args: spec.args?.map(expand),
        env,
      }),
      mounts: Object.fromEntries(mounts),
      probe: probe && `http://localhost:${port}${probe.path}`,
    };
  }

  #volume(pod: Pod, name: string): string {
    const volume = pod.spec.volumes?.find((each) => each.name === name);
    const map = this.all("ConfigMap").find(
      ({ metadata }) => metadata.name === volume?.configMap?.name,
    );
    const files = volume?.secret ? SECRETS[volume.secret.secretName] : map?.data;
    const folder = scratch();
    for (const [file, text] of Object.entries(files ?? {})) writeFileSync(join(folder, file), text);
    return folder;
  }
}
