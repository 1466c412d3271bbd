// Composes every subgraphs/NAME/schema.graphql.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { composeServices } from "@theguild/federation-composition";
import { parse, print } from "graphql";

const SUBGRAPHS = join(import.meta.dirname, "../../subgraphs");
export const SUPERGRAPH = join(SUBGRAPHS, "supergraph.graphql");

/** Where each example listens by default. */
export const PORTS: Record<string, number> = { orders: 4011, notifications: 4012, tasks: 4013 };

export function schemaFile(name: string): string {
  return join(SUBGRAPHS, name, "schema.graphql");
}

export function compose(ports = PORTS): string {
  const names = readdirSync(SUBGRAPHS).filter((name) => existsSync(schemaFile(name)));
  const services = names.sort().map((name) => {
    if (!(name in ports)) throw new Error(`add the port of subgraph ${name} to PORTS`);
    const typeDefs = parse(readFileSync(schemaFile(name), "utf8"));
    return { name, typeDefs, url: `http://127.0.0.1:${ports[name]}/graphql` };
  });
  const result = composeServices(services);
  if (result.errors) throw new AggregateError(result.errors, "the subgraphs do not compose");
  return `# Written by \`npm run compose\` in e2e/.\n\n${print(parse(result.supergraphSdl))}\n`;
}
