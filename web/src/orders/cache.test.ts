import { InMemoryCache } from "@apollo/client";
import { expect, test } from "vitest";

import { addOrder, orderPolicies, setStatus } from "./cache";
import { type Order, RECENT_LIMIT, RECENT_ORDERS } from "./operations";

const order = (n: number): Order => ({
  __typename: "Order",
  id: String(n),
  status: "PLACED",
  items: [],
  total: 1,
  createdAt: new Date(n * 1000).toISOString(),
});
const listed = (cache: InMemoryCache) => cache.readQuery({ query: RECENT_ORDERS })?.orders.nodes;

test("a status that overtakes its order, or is replayed late, never goes back", () => {
  const cache = new InMemoryCache({ typePolicies: orderPolicies });
  setStatus(cache, "1", "SHIPPED");
  addOrder(cache, order(1));
  setStatus(cache, "1", "CONFIRMED");
  expect(listed(cache)).toMatchObject([{ id: "1", status: "SHIPPED" }]);
});

test("the list holds the newest orders once each, whenever they came", () => {
  const cache = new InMemoryCache({ typePolicies: orderPolicies });
  const newestFirst = Array.from({ length: RECENT_LIMIT + 5 }, (_, n) => order(100 - n));
  [...newestFirst, ...newestFirst.toReversed(), order(1)].forEach((each) => addOrder(cache, each));
  expect(listed(cache)).toEqual(newestFirst.slice(0, RECENT_LIMIT));
});
