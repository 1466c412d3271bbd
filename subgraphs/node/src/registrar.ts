// The registration contract: check the callback, write the record, announce it in the event log.
// The announcement is what starts delivery. A record without one is never served, and expires.

import { createHash, randomUUID } from "node:crypto";

import type { Cluster, Redis } from "ioredis";

import { AllowList } from "./allow-list.js";
import { check } from "./check.js";
import { type Grant, grantFields } from "./grant.js";
import { Refusal } from "./refusal.js";
import { callbackDetails, operationFields, type SubscribeRequest } from "./request.js";

const REDIS_TIMEOUT_MS = 2000;

export interface RegistrarOptions {
  /** A client of the watcher's `--redis` that is not in subscriber mode. The caller closes it. */
  redis: Redis | Cluster;
  /** The NAME of the watcher's `--schema [NAME=]FILE`. */
  subgraph: string;
  /** The watcher's `--redis-prefix`. */
  prefix?: string;
  /** The routers' callback origins, as for `--allow-callback`. The default is loopback only. */
  allowCallbacks?: readonly string[];
}

/** Hands one subgraph's subscriptions to the watchers, and keeps nothing. */
export class Registrar {
  readonly #redis: Redis | Cluster;
  readonly #subgraph: string;
  readonly #prefix: string;
  readonly #allow: AllowList;

  constructor({ redis, subgraph, prefix = "", allowCallbacks }: RegistrarOptions) {
    if (!/^[\w.-]{1,128}$/.test(subgraph ?? "")) {
      const rule = "must be 1 to 128 letters, digits, '.', '_' or '-'";
      throw new TypeError(`the subgraph name ${JSON.stringify(subgraph)} ${rule}`);
    }
    if (/[{}]/.test(prefix)) {
      const rule = "must not contain braces: Redis Cluster reads them as a tag";
      throw new TypeError(`the Redis prefix ${JSON.stringify(prefix)} ${rule}`);
    }
    this.#redis = redis;
    this.#subgraph = subgraph;
    this.#prefix = prefix;
    this.#allow = new AllowList(allowCallbacks);
  }

  /** Registers a subscription that the caller has validated and authorized, or throws a `Refusal`. */
  async register(request: SubscribeRequest, grant: Grant = {}): Promise<void> {
    const details = callbackDetails(request);
    const nonce = randomUUID();
    const fields = {
      v: 1,
      nonce,
      subgraph: this.#subgraph,
      ...details,
      ...operationFields(request),
      ...grantFields(grant),
      createdAt: Date.now(),
    };
    const record = Object.entries(fields).filter(([, value]) => value !== undefined);
    await check(this.#allow.check(details.callbackUrl), details);

    const key = createHash("sha256").update(details.callbackUrl).digest("hex").slice(0, 32);
    const hash = `${this.#prefix}sub:${key}`;
    const ttl = ttlSeconds(details.heartbeatIntervalMs);
    try {
      // Safe to repeat: a watcher ignores a second announcement of the same nonce.
      await call(async () => {
        const write = this.#redis.multi().del(hash).hset(hash, record.flat()).expire(hash, ttl);
        for (const [error] of (await write.exec()) ?? []) if (error) throw error;
      });
      // Outside the transaction, because on a cluster the log is in another slot.
      await call(() => this.#redis.xadd(this.#own("log"), "*", "register", key, "nonce", nonce));
    } catch (error) {
      // The refusal does not wait for a Redis that may be hanging. If this fails, the TTL does it.
      this.#withdraw(hash, nonce).catch(() => {});
      throw unavailable("register the subscription", error as Error);
    }
  }

  /**
   * The cursor at the head of the event log. Take it, query, then subscribe after it, and no event
   * falls in between.
   */
  async head(): Promise<string> {
    const head = await call(() => this.#redis.hget(this.#own("meta"), "head")).catch(
      (error: Error) => Promise.reject(unavailable("read the head cursor", error)),
    );
    if (head !== null) return head;
    const message = `no watcher has opened the event log of subgraph "${this.#subgraph}" yet`;
    throw new Refusal(503, "SERVICE_UNAVAILABLE", message);
  }

  #own(name: string): string {
    return `${this.#prefix}watcher:{${this.#subgraph}}:${name}`;
  }

  /** Deletes a record, unless the router has registered again. */
  async #withdraw(hash: string, nonce: string): Promise<void> {
    if ((await this.#redis.hget(hash, "nonce")) === nonce) await this.#redis.del(hash);
  }
}

function ttlSeconds(intervalMs: number): number {
  return intervalMs === 0 ? 3600 : Math.max(60, Math.ceil((3 * intervalMs) / 1000));
}

/** Gives up at the time-out, and tries once more if the connection was dead. */
async function call<T>(command: () => Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error("Redis did not answer in time")), REDIS_TIMEOUT_MS);
  });
  const attempt = () => Promise.race([command(), timeout]);
  const isDropped = ({ name }: Error) => ["AbortError", "MaxRetriesPerRequestError"].includes(name);
  return attempt()
    .catch((error: Error) => (isDropped(error) ? attempt() : Promise.reject(error)))
    .finally(() => clearTimeout(timer));
}

/** Clients may see this, so Redis's own words, which name keys and hosts, stay in `originalError`. */
function unavailable(action: string, error: Error & { previousErrors?: Error[] }): Refusal {
  const reason = error.previousErrors?.[0] ?? error;
  let cause = reason.name === "ReplyError" ? "refused the command" : "is unavailable";
  if (reason.message.startsWith("OOM")) cause = "is out of memory";
  // A new error, because ioredis attaches the command, and that holds the verifier.
  const original = new Error(reason.message);
  const message = `cannot ${action}: Redis ${cause}; try again`;
  return new Refusal(503, "SERVICE_UNAVAILABLE", message, original);
}
