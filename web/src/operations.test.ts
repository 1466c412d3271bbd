import { readFileSync } from "node:fs";

import { buildSchema, type DocumentNode, Kind, validate } from "graphql";
import { expect, test } from "vitest";

import * as notifications from "./notifications/operations";
import * as orders from "./orders/operations";
import * as tasks from "./tasks/operations";

const supergraph = buildSchema(
  readFileSync(new URL("../../subgraphs/supergraph.graphql", import.meta.url), "utf8"),
);
const operations = Object.entries({ ...notifications, ...orders, ...tasks }).filter(([, value]) =>
  (value as Partial<DocumentNode>).definitions?.some(
    ({ kind }) => kind === Kind.OPERATION_DEFINITION,
  ),
);

test.each(operations)("%s is valid in the supergraph", (_, operation) => {
  expect(validate(supergraph, operation as DocumentNode)).toEqual([]);
});
