// Lets e2e/sdks/contract.ts call the installed package: POST /ACTION with that file's `Call`.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { Cluster, Redis } from "ioredis";
import {
  AllowList,
  type Grant,
  Refusal,
  Registrar,
  type SubscribeRequest,
} from "watcher-apollo-server";

interface Call {
  redis: string;
  isCluster?: boolean;
  subgraph: string;
  prefix?: string;
  allow?: string[];
  url: string;
  request: SubscribeRequest;
  headers?: [string, string][];
  grant?: { match?: Grant["match"]; expiresAt?: number };
}

const clients = new Map<string, Redis | Cluster>();

function client({ redis: url, isCluster }: Call): Redis | Cluster {
  const connect = () => (isCluster ? new Cluster([url]) : new Redis(url)).on("error", () => {});
  const redis = clients.get(url) ?? connect();
  clients.set(url, redis);
  return redis;
}

async function perform(action: string | undefined, call: Call): Promise<string | void> {
  if (action === "/allow") return void new AllowList(call.allow).check(call.url);
  const { subgraph, prefix, allow: allowCallbacks, grant: { match, expiresAt } = {} } = call;
  const registrar = new Registrar({ redis: client(call), subgraph, prefix, allowCallbacks });
  if (action === "/head") return registrar.head();
  const grant = { match, expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt) };
  return registrar.register({ ...call.request, headers: new Headers(call.headers) }, grant);
}

function failure(error: Error): object {
  if (!(error instanceof Refusal)) return { invalid: error.message };
  return { refusal: { status: error.status, code: error.code }, message: error.message };
}

createServer((request, response) => {
  void json(request)
    .then((call) => perform(request.url, call as Call))
    .then((value) => ({ value: value ?? null }), failure)
    .then((outcome) => response.end(JSON.stringify(outcome)));
}).listen(Number(process.env.PORT), "127.0.0.1", () => console.log("running on"));
