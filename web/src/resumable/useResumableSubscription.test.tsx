// @vitest-environment happy-dom

import {
  ApolloClient,
  ApolloLink,
  gql,
  InMemoryCache,
  ServerError,
  type TypedDocumentNode,
} from "@apollo/client";
import { ApolloProvider } from "@apollo/client/react";
import { act, cleanup, renderHook } from "@testing-library/react";
import { OperationTypeNode } from "graphql";
import { Observable, of, type Subscriber } from "rxjs";
import { afterEach, beforeEach, expect, test, vi } from "vitest";

import { type Positioned, type StreamContext, useResumableSubscription } from ".";

const HEAD: TypedDocumentNode<{ head: string }, Record<string, never>> = gql`
  query Head {
    head
  }
`;
const TICKS: TypedDocumentNode<{ tick: Positioned }, { room: string; after?: string }> = gql`
  subscription Ticks($room: ID, $after: String) {
    tick(room: $room, after: $after) {
      cursor
      previousCursor
    }
  }
`;

const pass = (ms = 0) => act(() => vi.advanceTimersByTimeAsync(ms));
const passBackoff = () => pass(10_000);

/** A tab that runs the hook against a server played by the test. */
async function openTab({ head = "c10", reactStrictMode = false } = {}) {
  const calls: string[] = [];
  const seen: (string | null)[] = [];
  const connections: { observer: Subscriber<ApolloLink.Result>; context: StreamContext }[] = [];
  const server = { head };
  const refetch = vi.fn(() => Promise.resolve());
  const link = new ApolloLink((operation) => {
    if (operation.operationType === OperationTypeNode.QUERY) {
      calls.push("head");
      return of({ data: { head: server.head } });
    }
    return new Observable((observer) => {
      calls.push(`after ${String(operation.variables.after)}`);
      connections.push({ observer, context: operation.getContext() as StreamContext });
    });
  });
  const client = new ApolloClient({ link, cache: new InMemoryCache() });
  const hook = renderHook(
    (room: string) =>
      useResumableSubscription({
        key: "ticks",
        subscription: TICKS,
        variables: { room },
        head: HEAD,
        refetch: () => (calls.push("refetch"), refetch()),
        onEvent: (event) => seen.push(event.cursor),
      }),
    {
      initialProps: "a",
      reactStrictMode,
      wrapper: ({ children }) => <ApolloProvider client={client}>{children}</ApolloProvider>,
    },
  );
  await pass();

  const play = async (action: (connection: (typeof connections)[number]) => void) => {
    act(() => action(connections.at(-1)!));
    await pass();
  };
  const send = (result: ApolloLink.Result) => play(({ observer }) => observer.next(result));
  return {
    ...hook,
    server,
    refetch,
    seen,
    send,
    /** What the hook has asked for since the last look. */
    calls: () => calls.splice(0),
    openConnections: () => connections.filter(({ observer }) => !observer.closed).length,
    accept: () => play(({ context }) => context.onConnected?.(true)),
    close: () => play(({ observer }) => observer.complete()),
    fail: (error: Error = new TypeError("Failed to fetch")) =>
      play(({ observer }) => observer.error(error)),
    event: (cursor: string, previousCursor: string | null = null) =>
      send({ data: { tick: { cursor, previousCursor } } }),
    code: (code: string, cursor?: string) =>
      send({ data: null, errors: [{ message: code, extensions: { code, cursor } }] }),
  };
}

async function liveTab() {
  const tab = await openTab();
  await tab.event("c11");
  tab.calls();
  return tab;
}

beforeEach(() => {
  vi.useFakeTimers();
  localStorage.clear();
});

afterEach(() => {
  cleanup();
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

test("takes the head, then the snapshot, then subscribes after the head", async () => {
  const tab = await openTab();
  expect(tab.calls()).toEqual(["head", "refetch", "after c10"]);
  expect(tab.result.current.status).toBe("connecting");
  await tab.accept();
  expect(tab.result.current.status).toBe("live");
});

test("drops repeats, and keeps one connection through events and renders", async () => {
  const tab = await liveTab();
  await tab.event("c12", "c11");
  tab.rerender("a");
  await tab.event("c11");
  await tab.event("c12", "c11");
  await tab.event("c13", "c12");
  expect(tab.seen).toEqual(["c11", "c12", "c13"]);
  expect(tab.calls()).toEqual([]);
});

test("resumes before a gap, and delivers in order", async () => {
  const tab = await liveTab();
  await tab.event("c13", "c12");
  expect(tab.openConnections()).toBe(0);
  await passBackoff();
  expect(tab.calls()).toEqual(["after c11"]);
  await tab.event("c12");
  await tab.event("c13", "c12");
  expect(tab.seen).toEqual(["c11", "c12", "c13"]);
});

test.each(["close", "fail"] as const)("resumes from the newest cursor after a %s", async (end) => {
  const tab = await liveTab();
  await tab[end]();
  expect(tab.result.current.status).toBe("reconnecting");
  await passBackoff();
  expect(tab.calls()).toEqual(["after c11"]);
});

test("a reload resumes from the stored cursor, even if no event ever came", async () => {
  (await openTab()).unmount();
  const second = await openTab({ head: "c50" });
  expect(second.calls()).toEqual(["refetch", "after c10"]);
  await second.event("c11");
  second.unmount();
  expect(second.openConnections()).toBe(0);
  expect((await openTab({ head: "c50" })).calls()).toEqual(["refetch", "after c11"]);
});

test("another tab's progress makes this one skip nothing", async () => {
  const [slow, quick] = [await openTab(), await openTab()];
  await quick.event("c11");
  await quick.event("c12", "c11");
  await slow.event("c11");
  await quick.event("c13", "c12");
  await slow.fail();
  await passBackoff();
  expect(slow.seen).toEqual(["c11"]);
  expect(slow.calls().at(-1)).toBe("after c11");
});

test("works with storage blocked", async () => {
  vi.stubGlobal("localStorage", undefined);
  const tab = await liveTab();
  await tab.fail();
  await passBackoff();
  expect(tab.calls()).toEqual(["after c11"]);
});

test("other variables have their own cursor", async () => {
  const tab = await liveTab();
  tab.rerender("b");
  await pass();
  expect(tab.calls()).toEqual(["head", "refetch", "after c10"]);
  expect(tab.result.current.status).toBe("connecting");
  expect(tab.openConnections()).toBe(1);
});

test("strict mode opens one connection", async () => {
  expect((await openTab({ reactStrictMode: true })).openConnections()).toBe(1);
});

test.each(["CURSOR_EXPIRED", "CURSOR_INVALID"])("%s starts again from the head", async (code) => {
  const tab = await liveTab();
  tab.server.head = "c05";
  await tab.code(code);
  await passBackoff();
  expect(tab.calls()).toEqual(["head", "refetch", "after c05"]);
  await tab.event("c06");
  expect(tab.seen).toEqual(["c11", "c06"]);
});

test.each(["EVENTS_LOST", "EVENT_DEAD_LETTERED"])(
  "%s refetches, and holds events until that is done",
  async (code) => {
    const tab = await liveTab();
    let finish = () => {};
    tab.refetch.mockReturnValueOnce(new Promise((resolve) => (finish = resolve)));
    await tab.code(code, "c12");
    await tab.event("c13", "c12");
    expect(tab.seen).toEqual(["c11"]);
    finish();
    await pass();
    expect(tab.seen).toEqual(["c11", "c13"]);
    expect(tab.calls()).toEqual(["refetch"]);
    expect(tab.result.current).toMatchObject({ status: "live", error: undefined });
  },
);

test("a refetch that fails is made up for before the next connection", async () => {
  const tab = await liveTab();
  tab.refetch.mockRejectedValueOnce(new TypeError("Failed to fetch"));
  await tab.code("EVENTS_LOST");
  await passBackoff();
  expect(tab.calls()).toEqual(["refetch", "refetch", "after c11"]);
});

test.each([
  "SUBSCRIPTION_LAGGED",
  "SHUTTING_DOWN",
  "SUBSCRIPTION_EXPIRED",
  "SUBSCRIPTION_SCHEMA_RELOAD",
])("%s resumes without a refetch", async (code) => {
  const tab = await liveTab();
  await tab.code(code);
  await passBackoff();
  expect(tab.calls()).toEqual(["after c11"]);
});

test.each([
  "SUBSCRIPTION_REVOKED",
  "SUBSCRIPTION_REJECTED",
  "GRAPHQL_PARSE_FAILED",
  "GRAPHQL_VALIDATION_FAILED",
  "OPERATION_NEEDS_PLANNER",
  "OPERATION_TOO_COMPLEX",
  "BAD_USER_INPUT",
  "UNAUTHENTICATED",
  "FORBIDDEN",
])("%s stops until the caller retries", async (code) => {
  const tab = await liveTab();
  await tab.code(code);
  await passBackoff();
  expect(tab.result.current).toMatchObject({ status: "failed", error: { message: code } });
  expect(tab.calls()).toEqual([]);
  act(tab.result.current.retry);
  await pass();
  expect(tab.calls()).toEqual(["after c11"]);
});

test("a 4xx stops it", async () => {
  const tab = await liveTab();
  await tab.fail(
    new ServerError("no", { response: new Response(null, { status: 400 }), bodyText: "" }),
  );
  expect(tab.result.current.status).toBe("failed");
});

test("an event that does not fit the schema is shown and refetched, and not resumed into for ever", async () => {
  const tab = await liveTab();
  await tab.send({ data: null, errors: [{ message: "not an Int", path: ["tick", "count"] }] });
  expect(tab.result.current).toMatchObject({ status: "live", error: { message: "not an Int" } });
  await tab.event("c13", "c12");
  expect(tab.seen).toEqual(["c11", "c13"]);
  expect(tab.calls()).toEqual(["refetch", "refetch"]);
  expect(tab.result.current.error).toBeUndefined();
});

test("says it is offline after five failures, and still comes back by itself", async () => {
  const tab = await liveTab();
  const statuses = [];
  for (let attempt = 0; attempt < 5; attempt++) {
    await tab.accept();
    await tab.fail();
    statuses.push(tab.result.current.status);
    await act(() => vi.advanceTimersToNextTimerAsync());
  }
  expect(statuses).toEqual([...Array<string>(4).fill("reconnecting"), "offline"]);
  await tab.accept();
  expect(tab.result.current.status).toBe("live");
  await pass(60_000);
  await tab.fail();
  expect(tab.result.current.status).toBe("reconnecting");
});

test("reset forgets the cursor", async () => {
  const tab = await liveTab();
  tab.server.head = "c90";
  act(tab.result.current.reset);
  await pass();
  expect(tab.calls()).toEqual(["head", "refetch", "after c90"]);
  expect(tab.openConnections()).toBe(1);
});

test("nothing reconnects after unmounting", async () => {
  const tab = await liveTab();
  await tab.fail();
  tab.unmount();
  await passBackoff();
  expect(tab.calls()).toEqual([]);
});
