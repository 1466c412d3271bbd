/** What each error asks of a subscriber. */

import { CombinedGraphQLErrors, CombinedProtocolErrors, ServerError } from "@apollo/client";
import type { GraphQLFormattedError } from "graphql";

export type Remedy =
  /** Subscribe again after the last cursor. */
  | "resume"
  /** The cursor is of no use: take the head, refetch, and subscribe after it. */
  | "restart"
  /** Events were skipped, and the stream goes on. */
  | "refetch"
  /** Asking again would get the same answer. */
  | "stop"
  /** An ordinary GraphQL error, for the user to read. */
  | "show";

const REMEDIES = new Map<unknown, Remedy>([
  ["EVENT_DEAD_LETTERED", "refetch"],
  ["EVENTS_LOST", "refetch"],
  ["CURSOR_EXPIRED", "restart"],
  ["CURSOR_INVALID", "restart"],
  ["SUBSCRIPTION_LAGGED", "resume"],
  ["SHUTTING_DOWN", "resume"],
  // The next attempt carries a fresh token, or meets the new schema, and is judged then.
  ["SUBSCRIPTION_EXPIRED", "resume"],
  ["SUBSCRIPTION_SCHEMA_RELOAD", "resume"],
  ["SUBSCRIPTION_REVOKED", "stop"],
  ["SUBSCRIPTION_REJECTED", "stop"],
  ["GRAPHQL_PARSE_FAILED", "stop"],
  ["GRAPHQL_VALIDATION_FAILED", "stop"],
  ["OPERATION_NEEDS_PLANNER", "stop"],
  ["OPERATION_TOO_COMPLEX", "stop"],
  ["BAD_USER_INPUT", "stop"],
  ["UNAUTHENTICATED", "stop"],
  ["FORBIDDEN", "stop"],
]);

export function graphQLErrorsOf(error: unknown): readonly GraphQLFormattedError[] {
  return CombinedGraphQLErrors.is(error) || CombinedProtocolErrors.is(error) ? error.errors : [];
}

/** Whether a request that failed below GraphQL could succeed if it were sent again. */
export function isTransient(error: unknown): boolean {
  return !ServerError.is(error) || error.statusCode >= 500 || [408, 429].includes(error.statusCode);
}

export function remedyFor(error: unknown): Remedy {
  const coded = graphQLErrorsOf(error)
    .map(({ extensions }) => REMEDIES.get(extensions?.code))
    .find(Boolean);
  if (coded) return coded;
  if (CombinedGraphQLErrors.is(error)) return "show";
  return isTransient(error) ? "resume" : "stop";
}
