// A subgraph in which each user gets the messages addressed to them, for as long as their session
// lasts. It trusts the X-User header, so only a router that sets it may reach this server.

import { readFileSync } from "node:fs";

import { ApolloServer } from "@apollo/server";
import { startStandaloneServer } from "@apollo/server/standalone";
import { Redis } from "ioredis";
import { accept, ApolloServerPluginWatcher, Refusal, Registrar } from "watcher-apollo-server";

const { REDIS_URL = "redis://127.0.0.1:6379", PORT = 4001, SESSION_SECONDS = 3600 } = process.env;

interface Context {
  user?: string;
}

const redis = new Redis(REDIS_URL);
const registrar = new Registrar({ redis, subgraph: "chat" });

const server = new ApolloServer<Context>({
  typeDefs: readFileSync(new URL("chat.graphql", import.meta.url), "utf8"),
  resolvers: {
    Query: { chatCursor: () => registrar.head() },
    Mutation: {
      async send(_: unknown, message: { room: string; to: string; text: string }) {
        await redis.xadd("chat.messages", "*", "data", JSON.stringify(message));
        return true;
      },
    },
    Subscription: {
      messages: {
        subscribe(_root: unknown, _args: unknown, { user }: Context) {
          if (!user) throw new Refusal(401, "UNAUTHENTICATED", "sign in");
          const expiresAt = new Date(Date.now() + 1000 * Number(SESSION_SECONDS));
          return accept({ match: { to: user }, expiresAt });
        },
      },
    },
  },
  plugins: [ApolloServerPluginWatcher(registrar)],
});

const { url } = await startStandaloneServer(server, {
  listen: { host: "127.0.0.1", port: Number(PORT) },
  context: ({ req }) => Promise.resolve({ user: req.headers["x-user"]?.toString() }),
});
console.log(`running on ${url}`);
