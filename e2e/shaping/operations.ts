import {
  type GraphQLCompositeType,
  type GraphQLField,
  type GraphQLSchema,
  doTypesOverlap,
  getNamedType,
  isCompositeType,
  isLeafType,
  isUnionType,
} from "graphql";

import type { Random } from "./random.js";

type Field = GraphQLField<unknown, unknown>;

/** `$given` is in the request's variables; `$defaulted` may be left out. */
const VARIABLES = { $given: "Boolean!", $defaulted: "Boolean = true" };

/** A subscription to `root`. It may be invalid, where two merged fields disagree. */
export function randomOperation(random: Random, schema: GraphQLSchema, root: Field): string {
  const composites = Object.values(schema.getTypeMap()).filter(isCompositeType);
  const fragments: { on: GraphQLCompositeType; name: string; text: string }[] = [];

  function directives(): string {
    const condition = () => random.pick(["true", "false", ...Object.keys(VARIABLES)]);
    const used = ["skip", "include"].filter(() => random.percent(8));
    return used.map((name) => `@${name}(if: ${condition()})`).join(" ");
  }

  function field({ name, type }: Field, depth: number, conditions: string): string {
    const alias = random.percent(20) ? `${name}${String(random.below(2))}: ` : "";
    const named = getNamedType(type);
    const nested = isCompositeType(named) ? selectionSet(named, depth + 1) : "";
    return `${alias}${name} ${conditions} ${nested}`;
  }

  function fragment(parent: GraphQLCompositeType, depth: number): string {
    if (random.percent(15)) return `... ${directives()} ${selectionSet(parent, depth + 1)}`;
    const on = random.pick(composites.filter((type) => doTypesOverlap(schema, type, parent)));
    const known = fragments.find((fragment) => fragment.on === on);
    if (known && random.percent(50)) return `...${known.name} ${directives()}`;
    const body = selectionSet(on, depth + 1);
    if (random.percent(50)) return `... on ${on.name} ${directives()} ${body}`;
    const name = `F${String(fragments.length)}`;
    fragments.push({ on, name, text: `fragment ${name} on ${on.name} ${body}` });
    return `...${name} ${directives()}`;
  }

  function selection(parent: GraphQLCompositeType, depth: number): string {
    const mayNest = depth < 4;
    if (mayNest && random.percent(isUnionType(parent) ? 80 : 20)) return fragment(parent, depth);
    if (isUnionType(parent) || random.percent(8)) return `__typename ${directives()}`;
    const fields = Object.values(parent.getFields());
    const allowed = fields.filter(({ type }) => mayNest || isLeafType(getNamedType(type)));
    return field(random.pick(allowed), depth, directives());
  }

  function selectionSet(parent: GraphQLCompositeType, depth: number): string {
    return `{ ${random.several(1, 7 - depth, () => selection(parent, depth)).join(" ")} }`;
  }

  const body = [`{ ${field(root, 0, "")} }`, ...fragments.map(({ text }) => text)].join("\n");
  const used = Object.entries(VARIABLES).filter(([name]) => body.includes(name));
  const definitions = used.map(([name, type]) => `${name}: ${type}`).join(", ");
  return `subscription ${definitions && `(${definitions})`} ${body}`;
}
