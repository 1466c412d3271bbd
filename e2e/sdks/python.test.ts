import { readdirSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";

import { testChat } from "./chat.ts";
import { testContract } from "./contract.ts";
import { Rig, ROOT, run } from "./rig.ts";

const PACKAGE = join(ROOT, "subgraphs/python");
/** `./dev test --all` makes this environment. */
const PYTHON = join(ROOT, ".dev/sdks/bin/python");
const python = (script: string, ...args: string[]) => [PYTHON, join(PACKAGE, script), ...args];

before(async () => {
  await run(PACKAGE, [PYTHON, "-m", "hatchling", "build", "--clean", "--target", "wheel"]);
  const wheel = readdirSync(join(PACKAGE, "dist")).find((name) => name.endsWith(".whl"));
  const pip = [PYTHON, "-m", "pip", "--disable-pip-version-check"];
  await run(PACKAGE, [...pip, "uninstall", "--yes", "watcher-subgraph"]);
  await run(PACKAGE, [...pip, "install", "--no-index", `dist/${wheel}[strawberry]`]);
});

test("the installed wheel keeps the contract", (t) => testContract(t, python("tests/driver.py")));

test("the Python package passes its own tests", async (t) => {
  const { url } = await new Rig(t).redis();
  await run(PACKAGE, [PYTHON, "-m", "unittest", "discover", "tests"], { REDIS_URL: url });
});

test("the Strawberry example serves subscribers", async (t) => {
  const sdl = await run(PACKAGE, python("example/chat.py", "--print-schema"));
  await testChat(t, python("example/chat.py"), sdl);
});
