// Apollo Server validates the operation, the field's `subscribe` resolver decides, and the
// registrar does the rest.

import type {
  ApolloServerPlugin,
  BaseContext,
  GraphQLRequestContextResponseForOperation,
  GraphQLResponse,
} from "@apollo/server";
import { createSourceEventStream, GraphQLError, OperationTypeNode } from "graphql";

import type { Grant } from "./grant.js";
import { Refusal } from "./refusal.js";
import type { Registrar } from "./registrar.js";
import { callbackDetails } from "./request.js";

type Operation = GraphQLRequestContextResponseForOperation<BaseContext>;

/** graphql-js wants a stream from `subscribe`. The events come from the watcher, so it is empty. */
class Accepted implements AsyncIterable<never> {
  constructor(readonly grant: Grant) {}

  async *[Symbol.asyncIterator](): AsyncIterator<never> {}
}

/** Returned by a field's `subscribe` resolver, it allows the subscription on the terms of `grant`. */
export function accept(grant: Grant = {}): AsyncIterable<never> {
  return new Accepted(grant);
}

/** Takes the place of `ApolloServerPluginSubscriptionCallback`. */
export function ApolloServerPluginWatcher(registrar: Registrar): ApolloServerPlugin {
  // The last hook before execution, so every other plugin has had its chance to refuse.
  const responseForOperation = async (context: Operation) => {
    const isSubscription = context.operation?.operation === OperationTypeNode.SUBSCRIPTION;
    if (!isSubscription && context.request.extensions?.subscription == null) return null;
    try {
      if (!isSubscription) throw invalid("the request names no subscription to run");
      const { source: query, request: body } = context;
      const request = { ...body, query, headers: body.http?.headers };
      // Before any resolver runs for a request that cannot be served.
      callbackDetails(request);
      await registrar.register(request, await authorize(context));
      return respond(context, 200, { data: null });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const { status, code, message, originalError } = error;
      if (originalError) context.logger.warn(`${message} (${originalError.message})`);
      return respond(context, status, { errors: [{ message, extensions: { code } }] });
    }
  };
  return { requestDidStart: () => Promise.resolve({ responseForOperation }) };
}

async function authorize({ schema, document, contextValue, request }: Operation): Promise<Grant> {
  const { operationName, variables: variableValues } = request;
  const args = { schema, document, contextValue, operationName, variableValues };
  const result = await createSourceEventStream({
    ...args,
    subscribeFieldResolver: (_root, _args, _context, { fieldName }) => {
      throw invalid(`Watcher does not deliver \`${fieldName}\`: it has no subscribe resolver`);
    },
  }).catch((error: Error) => ({ errors: [new GraphQLError(error.message)] }));
  if (result instanceof Accepted) return result.grant;
  if (Symbol.asyncIterator in result) {
    // It may hold a listener or a Redis subscription.
    await result[Symbol.asyncIterator]().return?.();
    throw invalid("Watcher does not deliver this field: its resolver does not return accept()");
  }
  throw refusal(result.errors?.[0] ?? new GraphQLError("the subscription was refused"));
}

/** A resolver chooses the status and code as it does elsewhere in Apollo Server. */
function refusal({ message, path, extensions }: GraphQLError): Refusal {
  if (!path) return invalid(message);
  const { code, http } = extensions as { code?: string; http?: { status?: number } };
  return new Refusal(Math.max(http?.status ?? 0, 400), code ?? "SUBSCRIPTION_REFUSED", message);
}

function invalid(message: string): Refusal {
  return new Refusal(400, "GRAPHQL_VALIDATION_FAILED", message);
}

type Result = Extract<GraphQLResponse["body"], { kind: "single" }>["singleResult"];

function respond({ response }: Operation, status: number, singleResult: Result): GraphQLResponse {
  const headers = response.http.headers.set("content-type", "application/json");
  return { http: { status, headers }, body: { kind: "single", singleResult } };
}
