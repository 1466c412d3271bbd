import { ApolloLink, HttpLink, ServerError } from "@apollo/client";
import { OperationTypeNode } from "graphql";
import { catchError } from "rxjs";

import { errorsIn, isTransient, isTransientStatus, type StreamContext } from "../resumable";
import type { Endpoints } from "./Endpoints";

/** Routers write a heartbeat to an idle stream every 5 or 10 s, so this much silence is a dead peer. */
export const SILENCE_LIMIT_MS = 30_000;

/** Sends each operation to the router in use, and moves to the next router when that one fails. */
export function httpLink(endpoints: Endpoints): ApolloLink {
  return new ApolloLink((operation, forward) => {
    const uri = endpoints.current;
    const { onConnected } = operation.getContext() as StreamContext;
    const link = new HttpLink({
      uri,
      async fetch(input, init) {
        const response = await fetchUntilSilent(input, init);
        // Apollo Client would take a 5xx with a GraphQL body for a result, and never retry it.
        // A refused subscription would look like a stream that ended, and be opened for ever.
        const subscribes = operation.operationType === OperationTypeNode.SUBSCRIPTION;
        if (isTransientStatus(response.status) || (subscribes && !response.ok)) {
          const bodyText = await response.text();
          const reason = isTransientStatus(response.status) ? undefined : errorsIn(bodyText)[0];
          const message = reason?.message ?? `The router answered ${response.status}.`;
          throw new ServerError(message, { response, bodyText });
        }
        if (response.headers.get("content-type")?.startsWith("multipart/mixed"))
          onConnected?.(true);
        return response;
      },
    });
    return link.request(operation, forward).pipe(
      catchError((error: unknown) => {
        if (isTransient(error)) endpoints.failed(uri);
        // Each browser words a network error in its own way, and none for users.
        throw error instanceof TypeError
          ? new Error("The connection to the router failed.", { cause: error })
          : error;
      }),
    );
  });
}

/** A connection that dies without a reset, as on a change of network, would hang `fetch` for good. */
async function fetchUntilSilent(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  const silence = new AbortController();
  const signal = AbortSignal.any([silence.signal, ...(init?.signal ? [init.signal] : [])]);
  let timer: ReturnType<typeof setTimeout> | undefined;
  const disarm = () => clearTimeout(timer);
  const rearm = () => {
    disarm();
    timer = setTimeout(
      () => silence.abort(new Error("The router has gone silent.")),
      SILENCE_LIMIT_MS,
    );
  };
  signal.addEventListener("abort", disarm);

  rearm();
  const response = await fetch(input, { ...init, signal });
  const watched = response.body?.pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, body) {
        rearm();
        body.enqueue(chunk);
      },
      flush: disarm,
    }),
  );
  return new Response(watched, response);
}
