// A router's request, and the callback details in it.

import { Refusal } from "./refusal.js";

const MAX_REQUEST_BYTES = 1024 * 1024;
const MAX_URL_BYTES = 2048;
const MAX_TOKEN_BYTES = 1024;
const MIN_HEARTBEAT_MS = 10;
const MAX_HEARTBEAT_MS = 24 * 60 * 60 * 1000;
const DEFAULT_HEARTBEAT_MS = 5000;

/** The JSON body of a GraphQL request, and its headers. */
export interface SubscribeRequest {
  query: string;
  operationName?: string | null;
  variables?: Record<string, unknown> | null;
  extensions?: Record<string, unknown> | null;
  /** Asked for lower-case names. */
  headers?: { get(name: string): string | null | undefined };
}

export interface CallbackDetails {
  subscriptionId: string;
  callbackUrl: string;
  verifier: string;
  heartbeatIntervalMs: number;
}

/** The snake-case names and the default interval are those of the protocol's preview. */
export function callbackDetails({ extensions }: SubscribeRequest): CallbackDetails {
  if (extensions?.subscription == null) {
    const message =
      "subscriptions are served by HTTP callback, and the request has no " +
      "`extensions.subscription`: subscribe through a router in callback mode";
    throw new Refusal(400, "CALLBACK_REQUIRED", message);
  }
  const {
    subscription_id,
    subscriptionId = subscription_id,
    callback_url,
    callbackUrl = callback_url,
    verifier,
    heartbeat_interval_ms = DEFAULT_HEARTBEAT_MS,
    heartbeatIntervalMs = heartbeat_interval_ms,
  } = extensions.subscription as Record<string, unknown>;
  return {
    subscriptionId: text("subscriptionId", subscriptionId, MAX_TOKEN_BYTES),
    callbackUrl: text("callbackUrl", callbackUrl, MAX_URL_BYTES),
    verifier: text("verifier", verifier, MAX_TOKEN_BYTES),
    heartbeatIntervalMs: interval(heartbeatIntervalMs),
  };
}

export function operationFields(request: SubscribeRequest): Record<string, string | undefined> {
  const variables = JSON.stringify(request.variables ?? {}, refuseRounded);
  if (Buffer.byteLength(request.query) + Buffer.byteLength(variables) > MAX_REQUEST_BYTES) {
    const message = `the operation and variables exceed ${MAX_REQUEST_BYTES} bytes`;
    throw new Refusal(413, "REQUEST_TOO_LARGE", message);
  }
  return {
    query: request.query,
    variables,
    operationName: request.operationName || undefined,
    requestId: request.headers?.get("x-request-id")?.match(/^[!-~]{1,128}$/)?.[0],
  };
}

/** Parsing has rounded such a number already, so as an id it would match another's events. */
function refuseRounded(_name: string, value: unknown): unknown {
  if (typeof value === "number" && Math.abs(value) >= 2 ** 53 && Math.abs(value) <= 2 ** 64) {
    const message = "a variable has more digits than JavaScript keeps; send it as a string";
    throw new Refusal(400, "BAD_REQUEST", message);
  }
  return value;
}

function text(name: string, value: unknown, limit: number): string {
  if (typeof value === "string" && value !== "" && Buffer.byteLength(value) <= limit) return value;
  throw invalid(`\`${name}\` must be a string of 1 to ${limit} bytes`);
}

function interval(value: unknown): number {
  if (typeof value === "number" && Number.isInteger(value)) {
    if (value === 0 || (value >= MIN_HEARTBEAT_MS && value <= MAX_HEARTBEAT_MS)) return value;
  }
  throw invalid(`\`heartbeatIntervalMs\` must be 0, or ${MIN_HEARTBEAT_MS} to ${MAX_HEARTBEAT_MS}`);
}

function invalid(rule: string): Refusal {
  return new Refusal(400, "CALLBACK_INVALID", `in \`extensions.subscription\`, ${rule}`);
}
