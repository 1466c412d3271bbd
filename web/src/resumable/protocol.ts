/** What a resumable subscription looks like: an `$after` variable, and events with two cursors. */

import type { GraphQLFormattedError } from "graphql";

/** Cursors of one log order as strings do. */
export interface Positioned {
  cursor: string | null;
  /** The event before this one on the same subscription; null for the first. */
  previousCursor: string | null;
}

/** What the hook puts in the operation's context, for the links. */
export interface StreamContext {
  /** Tells whether the server has accepted the subscription, which Apollo Client does not expose. */
  onConnected?: (connected: boolean) => void;
}

/** The value of the subscription's one root field, whatever its name. */
export function eventOf<TEvent extends Positioned>(data: unknown): TEvent | undefined {
  return Object.values((data ?? {}) as Record<string, TEvent | null>)[0] ?? undefined;
}

/** The position of an event that was skipped, if its error tells. */
export function skippedCursor(errors: readonly GraphQLFormattedError[]): string | undefined {
  return errors
    .map((error) => error.extensions?.cursor)
    .find((cursor) => typeof cursor === "string");
}
