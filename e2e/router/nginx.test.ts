import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { freePort, PATIENCE_MS } from "../gateway/processes.ts";
import { CLIENTS, Operation, SAID, said } from "./clients.ts";
import { Rig } from "./rig.ts";

/** Nothing about buffering is set. WebSockets need the lines of the second location. */
function configuration(port: number, upstream: string): string {
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  return `
    daemon off; master_process off; pid nginx.pid;
    events {}
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join(" ")}
      server {
        listen 127.0.0.1:${port};
        location / { proxy_pass ${upstream}; }
        location /upgrading/ {
          proxy_pass ${upstream}/;
          proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
        }
      }
    }`;
}

describe("a default nginx in between", { timeout: 2 * PATIENCE_MS }, () => {
  const rig = new Rig();
  let proxy = "";

  before(async () => {
    await rig.start("--keep-alive-interval=1h", "--heartbeat-interval=1h");
    const [port, file] = [await freePort(), join(rig.folder, "nginx.conf")];
    proxy = `http://127.0.0.1:${port}`;
    writeFileSync(file, configuration(port, rig.origin));
    const nginx = rig.launch("nginx", ["nginx", "-e", "stderr", "-p", rig.folder, "-c", file]);
    await nginx.answers(`${proxy}/health`);
  });
  after(() => rig.stop());

  it("passes the headers on before there is an event", async () => {
    const response = await fetch(`${proxy}/graphql`, {
      method: "POST",
      headers: { "content-type": "application/json", accept: "text/event-stream" },
      body: JSON.stringify({ query: SAID, variables: { room: "silent" } }),
    });
    assert.match(response.headers.get("content-type") ?? "", /^text\/event-stream/);
    await response.body?.cancel();
  });

  for (const [name, client] of Object.entries(CLIENTS)) {
    it(`holds no event back from ${name}`, async () => {
      const path = name === "graphql-ws" ? "/upgrading/graphql" : "/graphql";
      const subscription = new Operation(client, proxy + path, SAID, { room: name });
      await rig.isHeard(name);
      for (const text of ["one", "two"]) {
        rig.say(name, text);
        assert.deepEqual(await subscription.next(), said(text));
      }
      rig.close(name);
      assert.equal(await subscription.next(), "complete");
    });
  }
});
