import type { OperationVariables, TypedDocumentNode } from "@apollo/client";
import { useApolloClient } from "@apollo/client/react";
import { canonicalStringify } from "@apollo/client/utilities";
import { useCallback, useEffect, useEffectEvent, useRef, useState } from "react";

import { Bookmark } from "./Bookmark";
import type { Positioned, StreamContext } from "./protocol";
import { ResumableStream, type StreamState } from "./ResumableStream";

export interface ResumableOptions<TEvent, TVariables> {
  /** Names the stored cursor, together with the variables. */
  key: string;
  /** Takes `$after`, and selects `cursor` and `previousCursor`. */
  subscription: TypedDocumentNode<Record<string, TEvent>, TVariables>;
  /** All but `after`. */
  variables?: Omit<TVariables, "after">;
  /** A query whose one field is the log's head cursor. */
  head: TypedDocumentNode<Record<string, string | null>, Record<string, never>>;
  /** Loads the data afresh: at the start, and whenever events cannot be had. Rejects if it fails. */
  refetch: () => Promise<unknown>;
  /** Gets each event once, in order. The snapshot may show its effect already. */
  onEvent: (event: TEvent) => void;
}

export interface ResumableSubscription extends StreamState {
  /** Reconnects now, from the last cursor. */
  retry: () => void;
  /** Forgets the cursor, refetches, and follows from the head. */
  reset: () => void;
}

/** Follows a subscription across reconnects and reloads, with no event missed or repeated. */
export function useResumableSubscription<
  TEvent extends Positioned,
  TVariables extends OperationVariables,
>(options: ResumableOptions<TEvent, TVariables>): ResumableSubscription {
  const { key, subscription, head } = options;
  const variablesJson = canonicalStringify(options.variables ?? {});
  const client = useApolloClient();
  const current = useRef<ResumableStream<TEvent>>(null);
  const [state, setState] = useState<StreamState>({ status: "connecting" });
  const refetch = useEffectEvent(() => options.refetch());
  const onEvent = useEffectEvent((event: TEvent) => options.onEvent(event));

  useEffect(() => {
    const stream = new ResumableStream<TEvent>({
      bookmark: new Bookmark(`${key}:${variablesJson}`),
      async head() {
        const { data } = await client.query({
          query: head,
          fetchPolicy: "no-cache",
          errorPolicy: "none",
        });
        const cursor = Object.values(data ?? {})[0];
        if (!cursor) throw new Error("The event log has no head cursor yet.");
        return cursor;
      },
      open: (after, onConnected) =>
        client.subscribe({
          query: subscription,
          variables: { ...JSON.parse(variablesJson), after } as TVariables,
          fetchPolicy: "no-cache",
          errorPolicy: "all",
          // Joining an identical subscription that is under way would skip its backfill.
          context: { queryDeduplication: false, ...({ onConnected } satisfies StreamContext) },
        }),
      refetch: () => refetch(),
      onEvent: (event) => onEvent(event),
      onState: setState,
    });
    current.current = stream;
    stream.start();
    return () => {
      stream.stop();
      current.current = null;
      setState({ status: "connecting" });
    };
  }, [client, key, subscription, head, variablesJson]);

  const retry = useCallback(() => current.current?.start(), []);
  const reset = useCallback(() => current.current?.reset(), []);
  return { ...state, retry, reset };
}
