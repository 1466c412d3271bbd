// A router's callback listener whose answers a test chooses.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";

export async function standInRouter(t: TestContext) {
  const router = {
    port: 0,
    /** The next answers; then 204. */
    answers: [] as (number | "hang up" | "silence")[],
    checks: [] as { type?: string; protocol: unknown; body: unknown }[],
  };
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      const { "content-type": type, "subscription-protocol": protocol } = request.headers;
      router.checks.push({ type, protocol, body });
      const answer = router.answers.shift() ?? 204;
      if (answer === "hang up") response.destroy();
      else if (answer !== "silence") response.writeHead(answer, { location: "/callback/1" }).end();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  router.port = (server.address() as AddressInfo).port;
  return router;
}
