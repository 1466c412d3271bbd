/**
 * A link that gives all tabs one connection for each resumable subscription, because a browser
 * allows only six to a host over HTTP/1.1.
 *
 * The tab that holds a Web Lock connects, and broadcasts what it receives. A tab takes results only
 * from a connection that began at or before its own position; otherwise it has the leader reopen
 * from there, and the hooks of the other tabs drop the repeats. A leader whose connection ends
 * gives up the lock, so the next tab takes over just as it does when the leader is closed.
 */

import { ApolloLink } from "@apollo/client";
import { canonicalStringify, print } from "@apollo/client/utilities";
import { OperationTypeNode } from "graphql";
import { Observable, Subscription } from "rxjs";

import { eventOf, type StreamContext } from "./protocol";

type Message =
  | { type: "join"; after: string }
  | { type: "opening"; connection: string; after: string }
  | { type: "connected"; connection: string }
  | { type: "result"; connection: string; result: ApolloLink.Result };

export function shareBetweenTabs(): ApolloLink {
  return new ApolloLink((operation, forward) => {
    const { after, ...variables } = operation.variables;
    // Web Locks exist only in secure contexts: HTTPS and localhost.
    if (
      operation.operationType !== OperationTypeNode.SUBSCRIPTION ||
      typeof after !== "string" ||
      !globalThis.navigator?.locks
    ) {
      return forward(operation);
    }
    const name = `watcher.stream.v1:${canonicalStringify(variables)}:${print(operation.query)}`;
    const { onConnected } = operation.getContext() as StreamContext;
    return share(name, after, onConnected, (from, context) => {
      operation.variables = { ...variables, after: from };
      operation.setContext(context);
      return forward(operation);
    });
  });
}

function share(
  name: string,
  after: string,
  onConnected: StreamContext["onConnected"],
  open: (after: string, context: StreamContext) => Observable<ApolloLink.Result>,
): Observable<ApolloLink.Result> {
  return new Observable((observer) => {
    const channel = new BroadcastChannel(name);
    let position = after;
    let following: string | undefined;
    /** How far this tab's own connection has come; undefined unless it leads. */
    let served: string | undefined;
    let upstream = Subscription.EMPTY;

    function receive(message: Message): void {
      if (message.type === "join") {
        if (served !== undefined) lead(message.after < served ? message.after : served);
      } else if (message.type === "opening") {
        following = message.after <= position ? message.connection : undefined;
        if (!following) channel.postMessage({ type: "join", after: position } satisfies Message);
        onConnected?.(false);
      } else if (message.connection !== following) {
        return;
      } else if (message.type === "connected") {
        onConnected?.(true);
      } else {
        position = advance(position, message.result);
        observer.next(message.result);
      }
    }

    function announce(message: Message): void {
      if (observer.closed) return;
      channel.postMessage(message);
      receive(message);
    }

    function lead(from: string): void {
      const connection = crypto.randomUUID();
      upstream.unsubscribe();
      served = from;
      announce({ type: "opening", connection, after: from });
      upstream = open(from, {
        onConnected: () => announce({ type: "connected", connection }),
      }).subscribe({
        next(result) {
          served = advance(served ?? from, result);
          announce({ type: "result", connection, result });
        },
        error: (error) => observer.error(error),
        complete: () => observer.complete(),
      });
    }

    channel.onmessage = ({ data }: MessageEvent<Message>) => {
      // A leader has no use for the last words of the one before it.
      if (served === undefined || data.type === "join") receive(data);
    };
    channel.postMessage({ type: "join", after } satisfies Message);

    const leaving = new AbortController();
    navigator.locks
      .request(name, { signal: leaving.signal }, async () => {
        if (observer.closed) return;
        lead(position);
        await new Promise<void>((release) => observer.add(() => release()));
      })
      .catch((error: unknown) => observer.error(error));

    return () => {
      leaving.abort();
      upstream.unsubscribe();
      channel.close();
    };
  });
}

function advance(position: string, result: ApolloLink.Result): string {
  const cursor = "data" in result ? eventOf(result.data)?.cursor : undefined;
  return cursor && cursor > position ? cursor : position;
}
