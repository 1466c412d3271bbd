import { join } from "node:path";
import { test } from "node:test";

import { HEARTBEAT_MS, runScenario } from "./scenario.ts";
import { ROOT } from "./stack.ts";

test("Kafka events reach a client of Hive Gateway", (t) =>
  runScenario(t, {
    silenceCode: "TIMEOUT_ERROR",
    start(stack, port) {
      const origin = `http://127.0.0.1:${port}`;
      const command = [
        join(ROOT, "e2e/node_modules/.bin/hive-gateway"),
        ...["supergraph", stack.supergraph],
        ...["--config-path", join(ROOT, "router/configs/hive-gateway.config.ts")],
        // One process: a callback must reach the one that holds the subscription.
        ...["--fork", "1", "--host", "127.0.0.1", "--port", String(port)],
      ];
      const gateway = stack.launch("Hive Gateway", command, {
        CALLBACK_PUBLIC_URL: `${origin}/callback`,
        HEARTBEAT_INTERVAL_MS: String(HEARTBEAT_MS),
      });
      return gateway.answers(`${origin}/readiness`);
    },
  }));
