import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { serverAudits } from "graphql-http";

import { Rig } from "./rig.ts";

describe("the graphql-http audit", () => {
  const rig = new Rig();
  before(() => rig.start());
  after(() => rig.stop());

  const musts = serverAudits({ url: () => rig.url }).filter(({ name }) => name.startsWith("MUST"));
  assert.notEqual(musts.length, 0);
  for (const audit of musts) {
    it(audit.name, async () => {
      const result = await audit.fn();
      assert.equal(result.status, "ok", "reason" in result ? result.reason : undefined);
    });
  }
});
