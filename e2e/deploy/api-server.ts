// A real Kubernetes API server with no nodes, to judge manifests.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, PATIENCE_MS, Process } from "../gateway/processes.ts";
import { type Manifest, NAMESPACE } from "./chart.ts";
import { scratch, tool } from "./tools.ts";

export class ApiServer {
  readonly #folder = scratch();
  readonly #token = randomUUID();
  readonly #processes: Process[] = [];
  #port = 0;

  /** Its namespace warns of any pod that the `restricted` security standard would refuse. */
  async start(): Promise<void> {
    const etcd = await this.#startEtcd();
    const [key, tokens] = [join(this.#folder, "key.pem"), join(this.#folder, "tokens.csv")];
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(key, privateKey.export({ type: "sec1", format: "pem" }));
    writeFileSync(tokens, `${this.#token},test,test,system:masters\n`);
    this.#port = await freePort();
    const server = new Process("kube-apiserver", [
      tool("kube-apiserver"),
      `--etcd-servers=${etcd}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      `--secure-port=${this.#port}`,
      `--cert-dir=${this.#folder}`,
      `--token-auth-file=${tokens}`,
      "--service-cluster-ip-range=192.0.2.0/24",
      "--service-account-issuer=test",
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
    ]);
    this.#processes.push(server);
    await server.logs("Serving securely");
    const deadline = Date.now() + PATIENCE_MS;
    while ((await this.#send("/readyz")).length > 0) {
      if (Date.now() > deadline) throw new Error(`kube-apiserver is not ready:\n${server.output}`);
      await sleep(200);
    }
    const labels = { "pod-security.kubernetes.io/warn": "restricted" };
    await this.#send("/api/v1/namespaces", { metadata: { name: NAMESPACE, labels } });
  }

  /** Its errors and warnings about creating this, unknown fields included. */
  objections(manifest: Manifest): Promise<string[]> {
    const group = manifest.apiVersion === "v1" ? "api/v1" : `apis/${manifest.apiVersion}`;
    const plural = `${manifest.kind.toLowerCase()}s`.replace(/ys$/, "ies").replace(/sss$/, "sses");
    const path = `/${group}/namespaces/${NAMESPACE}/${plural}`;
    return this.#send(`${path}?dryRun=All&fieldValidation=Strict`, manifest);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#processes.map((process) => process.kill()));
  }

  async #startEtcd(): Promise<string> {
    const [clients, peers] = [
      `http://127.0.0.1:${await freePort()}`,
      `http://127.0.0.1:${await freePort()}`,
    ];
    const etcd = new Process("etcd", [
      tool("etcd"),
      `--data-dir=${join(this.#folder, "etcd")}`,
      `--listen-client-urls=${clients}`,
      `--advertise-client-urls=${clients}`,
      `--listen-peer-urls=${peers}`,
      `--initial-advertise-peer-urls=${peers}`,
      `--initial-cluster=default=${peers}`,
    ]);
    this.#processes.push(etcd);
    await etcd.answers(`${clients}/health`);
    return clients;
  }

  async #send(path: string, body?: unknown): Promise<string[]> {
    const sent = request(`https://127.0.0.1:${this.#port}${path}`, {
      method: body ? "POST" : "GET",
      ca: readFileSync(join(this.#folder, "apiserver.crt")),
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
    }).end(JSON.stringify(body));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    const reply = await text(response);
    const isAccepted = [200, 201].includes(response.statusCode ?? 0);
    return isAccepted ? (response.headersDistinct.warning ?? []) : [reply];
  }
}
