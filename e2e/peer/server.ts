// The baseline of `loadtest bench`: an Apollo Server subgraph that delivers its own subscriptions,
// with the callback plugin and Redis pub/sub. Usage: node server.js SCHEMA_FILE REDIS_URL PORT

import { readFileSync } from "node:fs";

import { ApolloServer } from "@apollo/server";
import { ApolloServerPluginSubscriptionCallback } from "@apollo/server/plugin/subscriptionCallback";
import { startStandaloneServer } from "@apollo/server/standalone";
import { RedisPubSub } from "graphql-redis-subscriptions";

const [schemaFile, redisUrl, port] = process.argv.slice(2);
if (!schemaFile || !redisUrl || !port) {
  throw new Error("usage: node server.js SCHEMA_FILE REDIS_URL PORT");
}

// The peer cannot resume. This only makes its bodies as long as the watcher's.
const CURSOR = "0".repeat(43);

const pubsub = new RedisPubSub({ connection: redisUrl });

const server = new ApolloServer({
  typeDefs: readFileSync(schemaFile, "utf8"),
  resolvers: {
    Subscription: {
      tick: {
        // A channel per key: Redis does the matching, which costs the peer less than `withFilter`.
        subscribe: (_: unknown, { key }: { key: string }) => pubsub.asyncIterator(key),
        resolve: (event: unknown) => event,
      },
    },
    Tick: { cursor: () => CURSOR },
  },
  plugins: [ApolloServerPluginSubscriptionCallback()],
  csrfPrevention: false,
});

await startStandaloneServer(server, { listen: { host: "127.0.0.1", port: Number(port) } });
