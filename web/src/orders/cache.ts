/**
 * Orders reach the cache by two streams, by polling and by mutations, in no set order. These
 * policies give the same result in any order: the list is a union, and a status never goes back.
 */

import type { ApolloCache, FieldPolicy, Reference, TypePolicies } from "@apollo/client";

import {
  type Order,
  ORDER_STATUS,
  type OrderStatus,
  RECENT_LIMIT,
  RECENT_ORDERS,
  STAGES,
} from "./operations";

const PROGRESSION: readonly OrderStatus[] = [...STAGES, "CANCELLED"];

const status: FieldPolicy<OrderStatus> = {
  merge: (known, incoming) =>
    known && PROGRESSION.indexOf(known) > PROGRESSION.indexOf(incoming) ? known : incoming,
};

const orders: FieldPolicy<{ nodes: Reference[] }> = {
  merge(known, incoming, { readField }) {
    const union = new Map(
      [...(known?.nodes ?? []), ...incoming.nodes].map((order) => [order.__ref, order]),
    );
    const age = (order: Reference) => `${readField<string>("createdAt", order)} ${order.__ref}`;
    const nodes = [...union.values()].sort((a, b) => (age(a) < age(b) ? 1 : -1));
    return { ...incoming, nodes: nodes.slice(0, RECENT_LIMIT) };
  },
};

export const orderPolicies: TypePolicies = {
  Query: { fields: { orders } },
  Order: { fields: { status } },
};

export function addOrder(cache: ApolloCache, order: Order): void {
  cache.writeQuery({
    query: RECENT_ORDERS,
    data: { orders: { __typename: "OrderConnection", nodes: [order] } },
  });
}

/** The order need not be known yet: its own event may still be on the other stream. */
export function setStatus(cache: ApolloCache, id: string, status: OrderStatus): void {
  cache.writeFragment({ fragment: ORDER_STATUS, data: { __typename: "Order", id, status } });
}
