import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { compose, SUPERGRAPH } from "./compose.ts";

test("the committed supergraph is what `npm run compose` writes", () => {
  assert.equal(readFileSync(SUPERGRAPH, "utf8").replaceAll("\r\n", "\n"), compose());
});
