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
  if (ServerError.is(error)) return isTransient(error) ? [] : errorsIn(error.bodyText);
  return CombinedGraphQLErrors.is(error) || CombinedProtocolErrors.is(error) ? error.errors : [];
}

/** The GraphQL errors in a refusal's body, which may as well be a proxy's page. */
export function errorsIn(body: string): readonly GraphQLFormattedError[] {
  try {
    const { errors } = JSON.parse(body) as { errors: GraphQLFormattedError[] };
    return errors.filter(({ message }) => typeof message === "string");
  } catch {
    return [];
  }
}

export function isTransientStatus(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}

/** Whether a request that failed below GraphQL could succeed if it were sent again. */
export function isTransient(error: unknown): boolean {
  return !ServerError.is(error) || isTransientStatus(error.statusCode);
}

export function remedyFor(error: unknown): Remedy {
  const coded = graphQLErrorsOf(error)
    .map(({ extensions }) => REMEDIES.get(extensions?.code))
    .find(Boolean);
  if (coded) return coded;
  if (CombinedGraphQLErrors.is(error)) return "show";
  return isTransient(error) ? "resume" : "stop";
}
