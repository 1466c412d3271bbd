import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";

import { testChat } from "./chat.ts";
import { testContract } from "./contract.ts";
import { readMigration } from "./manual.ts";
import { testMigration } from "./migration.ts";
import { Rig, ROOT, run } from "./rig.ts";

const PACKAGE = join(ROOT, "subgraphs/node");
/** A user's project. It lies under e2e/ so that its other dependencies are the locked ones there. */
const PROJECT = join(import.meta.dirname, "dist");
const node = (script: string) => [process.execPath, join(PROJECT, script)];

before(async () => {
  rmSync(PROJECT, { recursive: true, force: true });
  for (const folder of ["example", "test"]) {
    cpSync(join(PACKAGE, folder), join(PROJECT, folder), { recursive: true });
  }
  for (const [version, files] of Object.entries(readMigration())) {
    mkdirSync(join(PROJECT, version));
    for (const name in files) writeFileSync(join(PROJECT, version, name), files[name]);
  }
  const compilerOptions = { module: "nodenext", strict: true, skipLibCheck: true, types: ["node"] };
  writeFileSync(join(PROJECT, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  writeFileSync(join(PROJECT, "package.json"), JSON.stringify({ type: "module" }));

  const tarball = await run(PACKAGE, ["npm", "pack", "--silent", "--pack-destination", PROJECT]);
  await run(PROJECT, ["npm", "install", "--offline", "--legacy-peer-deps", `./${tarball.trim()}`]);
  await run(PROJECT, [join(ROOT, "e2e/node_modules/.bin/tsc")]);
});

test("the installed npm package keeps the contract", (t) =>
  testContract(t, node("test/driver.js")));

test("the Apollo Server plugin passes its own tests", async (t) => {
  const { url } = await new Rig(t).redis();
  await run(PROJECT, node("test/plugin.test.js"), { REDIS_URL: url });
});

test("the Apollo Server example serves subscribers", (t) =>
  testChat(
    t,
    node("example/chat.js"),
    readFileSync(join(PROJECT, "example/chat.graphql"), "utf8"),
  ));

test("docs/MIGRATING.md works", (t) => testMigration(t, PROJECT));
