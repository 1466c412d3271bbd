// The steady and burst load scenarios for k6, against the example graph's notifications.
//
//   k6 run -e URL=http://127.0.0.1:4000/graphql -e SCENARIO=burst loadtest/k6/subscriptions.ts
//
// Stock k6 can stream only WebSocket and cannot reach a broker, so clients speak
// graphql-transport-ws and events come from a mutation, whose time is part of the latency.

import { fail, sleep } from "k6";
import exec from "k6/execution";
import { WebSocket } from "k6/experimental/websockets";
import http from "k6/http";
import { Counter, Rate, Trend } from "k6/metrics";
import type { Options } from "k6/options";

const LOADS: Record<string, { clients: number; users: number; rate: number; seconds: number }> = {
  steady: { clients: 100, users: 1, rate: 1, seconds: 30 },
  burst: { clients: 500, users: 10, rate: 50, seconds: 10 },
};
const ENDPOINT = __ENV.URL ?? "http://127.0.0.1:4000/graphql";
const load = LOADS[__ENV.SCENARIO ?? "steady"] ?? fail("SCENARIO must be steady or burst");
const EVENTS = load.rate * load.seconds;
const CONNECT_SECONDS = 5;
/** How long a client waits for its events before it counts the rest as lost. */
const LISTEN_SECONDS = CONNECT_SECONDS + load.seconds + 30;
const JSON_BODY = { headers: { "content-type": "application/json" } };

const latency = new Trend("event_latency", true);
const lost = new Counter("events_lost");
const repeated = new Counter("events_repeated");
const completed = new Rate("clients_complete");

export const options: Options = {
  scenarios: {
    clients: { executor: "per-vu-iterations", exec: "subscribe", vus: load.clients },
    publishers: {
      executor: "per-vu-iterations",
      exec: "publish",
      vus: load.users,
      iterations: EVENTS / load.users,
      startTime: `${CONNECT_SECONDS}s`,
    },
  },
  thresholds: {
    event_latency: ["p(95)<250", "p(99)<500"],
    events_lost: ["count==0"],
    events_repeated: ["count==0"],
    clients_complete: ["rate==1"],
    http_req_failed: ["rate==0"],
  },
  summaryTrendStats: ["p(50)", "p(95)", "p(99)", "max"],
};

interface Run {
  id: string;
  /** Clients subscribe after this cursor, so one that connects late is still owed every event. */
  head: string;
}

type ServerMessage =
  | { type: "connection_ack" | "ping" | "pong" | "error" | "complete" }
  | { type: "next"; payload: { data?: { notificationReceived: { message: string } } | null } };

function request(query: string, variables: object = {}): Record<string, unknown> {
  const response = http.post(ENDPOINT, JSON.stringify({ query, variables }), JSON_BODY);
  if (response.error) fail(`${ENDPOINT}: ${response.error}`);
  const { data, errors } = response.json() as { data: Record<string, unknown>; errors?: unknown };
  return errors ? fail(JSON.stringify(errors)) : data;
}

export function setup(): Run {
  const head = request("{ notificationsCursor }").notificationsCursor as string;
  return { id: `k6-${Date.now()}`, head };
}

export function publish(run: Run): void {
  const number = exec.scenario.iterationInTest;
  sleep(Math.max(0, (exec.scenario.startTime - Date.now()) / 1000 + number / load.rate));
  request(
    `mutation($user: ID!, $message: String!) {
      sendNotification(userId: $user, type: SYSTEM_ALERT, message: $message) { id }
    }`,
    { user: `${run.id}-${number % load.users}`, message: `${number} ${Date.now()}` },
  );
}

export function subscribe(run: Run): void {
  const query = `subscription($user: ID!, $after: String) {
    notificationReceived(userId: $user, after: $after) { message }
  }`;
  const user = `${run.id}-${exec.scenario.iterationInTest % load.users}`;
  const due = EVENTS / load.users;
  const seen = new Set<number>();

  const headers = { "Sec-WebSocket-Protocol": "graphql-transport-ws" };
  const socket = new WebSocket(ENDPOINT.replace(/^http/, "ws"), null, { headers });
  const send = (message: object) => socket.send(JSON.stringify(message));
  const deadline = setTimeout(() => socket.close(), LISTEN_SECONDS * 1000);

  socket.onopen = () => send({ type: "connection_init" });
  socket.onmessage = (event) => {
    const message = JSON.parse(event?.data as string) as ServerMessage;
    if (message.type === "connection_ack") {
      send({ id: "1", type: "subscribe", payload: { query, variables: { user, after: run.head } } });
    } else if (message.type === "ping") {
      send({ type: "pong" });
    } else if (message.type === "next" && message.payload.data) {
      const [number, sentAt] = message.payload.data.notificationReceived.message.split(" ");
      repeated.add(seen.has(Number(number)));
      seen.add(Number(number));
      latency.add(Date.now() - Number(sentAt));
      if (seen.size === due) socket.close();
    } else if (message.type !== "pong") {
      console.error(`the subscription failed: ${JSON.stringify(message)}`);
      socket.close();
    }
  };
  socket.onclose = () => {
    clearTimeout(deadline);
    lost.add(due - seen.size);
    completed.add(seen.size === due);
  };
}
