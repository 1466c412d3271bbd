// Apollo Router needs a licence to run subscriptions, so its configuration is checked against the
// JSON Schema in its published crate. Cargo fetches that crate; nothing is built.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { before, describe, it } from "node:test";

import { Ajv, type ValidateFunction } from "ajv";
import { parse } from "yaml";

import { ROOT } from "./rig.ts";

const VERSION = "2.17.0";
const SNAPSHOT =
  "src/configuration/snapshots/apollo_router__configuration__tests__schema_generation.snap";

function publishedSchema(): object {
  // Outside the workspace, whose lock file cargo would otherwise consult.
  execFileSync("cargo", ["info", "--quiet", `apollo-router@${VERSION}`], { cwd: tmpdir() });
  const sources = join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "registry/src");
  const file = readdirSync(sources)
    .map((registry) => join(sources, registry, `apollo-router-${VERSION}`, SNAPSHOT))
    .find(existsSync);
  assert.ok(file, `cargo did not unpack apollo-router ${VERSION} under ${sources}`);
  const snapshot = readFileSync(file, "utf8");
  return JSON.parse(snapshot.slice(snapshot.indexOf("\n{"))) as object;
}

describe(`apollo-router.yaml and the schema of Apollo Router ${VERSION}`, () => {
  const written = readFileSync(join(ROOT, "router/configs/apollo-router.yaml"), "utf8");
  // The router expands variables before it validates.
  const text = written.replaceAll(/\$\{env\.\w+:-([^}]*)\}/g, "$1");
  let validate: ValidateFunction;

  before(() => {
    validate = new Ajv({ strict: false, validateFormats: false }).compile(publishedSchema());
  });

  it("agree", () => {
    assert.doesNotMatch(text, /\$\{/, "every variable has the env. prefix and a default");
    assert.ok(validate(parse(text)), JSON.stringify(validate.errors, null, 2));
  });

  it("would not agree on a misspelt key", () => {
    for (const key of ["heartbeat_interval", "deduplication", "propagate", "prometheus"]) {
      assert.equal(validate(parse(text.replace(`${key}:`, `${key}x:`))), false, key);
    }
  });
});
