// The first `check`, which proves that the router can be reached and wants the subscription.

import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

import { Refusal } from "./refusal.js";
import type { CallbackDetails } from "./request.js";

/** For all tries together. */
const TIMEOUT_MS = 5000;
const RETRY_PAUSES_MS = [5, 15, 40, 80, 160];
/** Idle connections close before the 5 s after which Hive's routers close them. */
const POOL = { keepAlive: true, timeout: 3000 };
const HEADERS = { "content-type": "application/json", "subscription-protocol": "callback/1.0" };

// Not `fetch` or the global agents: a redirect or a proxy would take the request to somewhere the
// allow-list never saw.
const PLAIN = { request: http.request, agent: new http.Agent(POOL) };
const TLS = { request: https.request, agent: new https.Agent(POOL) };

export async function check(url: URL, details: CallbackDetails): Promise<void> {
  const { subscriptionId: id, verifier } = details;
  const body = JSON.stringify({ kind: "subscription", action: "check", id, verifier });
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let outcome = await post(url, body, signal);
  for (const pause of RETRY_PAUSES_MS) {
    if (signal.aborted || !mayPassSoon(outcome)) break;
    await sleep(pause);
    outcome = await post(url, body, signal);
  }
  if (typeof outcome === "number" && outcome >= 200 && outcome < 300) return;

  let cause = typeof outcome === "number" ? `it answered ${outcome}` : outcome.code;
  if (signal.aborted) cause = `it did not answer within ${TIMEOUT_MS / 1000}s`;
  const message = `the router's callback at ${url.origin} failed its check: ${cause}`;
  throw new Refusal(502, "CALLBACK_CHECK_FAILED", message);
}

type Outcome = number | NodeJS.ErrnoException;

function post(url: URL, body: string, signal: AbortSignal): Promise<Outcome> {
  const { request, agent } = url.protocol === "https:" ? TLS : PLAIN;
  return new Promise((resolve) => {
    request(url, { method: "POST", headers: HEADERS, agent, signal })
      .on("response", (response) => resolve(response.resume().statusCode ?? 0))
      .on("error", resolve)
      .end(body);
  });
}

function mayPassSoon(outcome: Outcome): boolean {
  // Hive Gateway starts listening only after it has sent its request.
  if (typeof outcome === "number") return outcome === 404;
  // A pooled connection can close just as it is used.
  return outcome.code === "ECONNRESET" || outcome.code === "EPIPE";
}
