import { ApolloClient, InMemoryCache } from "@apollo/client";

import { orderPolicies } from "../orders/cache";
import { Endpoints } from "./Endpoints";
import { linkChain } from "./links";

const DEFAULT_ROUTER = "http://127.0.0.1:4000/graphql";

export function createClient(): ApolloClient {
  const endpoints = new Endpoints(import.meta.env.VITE_GRAPHQL_URL ?? DEFAULT_ROUTER, localStorage);
  return new ApolloClient({
    link: linkChain(endpoints, (error, operation) =>
      console.warn(`${operation}: ${error.message}`),
    ),
    cache: new InMemoryCache({ typePolicies: orderPolicies }),
    // A refetch that joined a query already under way could get a snapshot older than its cursor.
    queryDeduplication: false,
    // Or every poll and refetch would take an error off the page until it failed again.
    defaultOptions: { watchQuery: { notifyOnNetworkStatusChange: false } },
  });
}
