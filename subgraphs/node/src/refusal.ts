import { GraphQLError } from "graphql";

/** Why a subscription is not registered. Thrown by a resolver, it chooses the status and code. */
export class Refusal extends GraphQLError {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    cause?: Error,
  ) {
    super(message, { extensions: { code, http: { status } }, originalError: cause });
  }
}
