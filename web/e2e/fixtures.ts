/** Serves a production build of the app, and gives each test a backend of its own. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { type BrowserContext, expect, type Page, type Route, test as base } from "@playwright/test";
import { build, preview } from "vite";

import { freePort } from "../../e2e/gateway/processes";
import { Backend, freeAddress, graphqlUrl, type Site } from "./Backend";

export { expect };

interface Fixtures {
  backend: Backend;
  /** Opens a page of the app in a new tab, and waits for its connection indicator. */
  open: (page: "orders" | "notifications" | "tasks", status?: string) => Promise<Page>;
}

export const test = base.extend<Fixtures, { site: Site }>({
  site: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads the pattern for dependencies.
    async ({}, use) => {
      const port = await freePort();
      const routers: Site["routers"] = [await freeAddress(), await freeAddress()];
      const outDir = await mkdtemp(join(tmpdir(), "watcher-web-"));
      const root = resolve(import.meta.dirname, "..");
      const config = { root, logLevel: "error", build: { outDir } } as const;
      process.env.VITE_GRAPHQL_URL = routers.map(graphqlUrl).join();
      await build(config);
      const server = await preview({ ...config, preview: { port, strictPort: true } });
      await use({ origin: `http://127.0.0.1:${port}`, routers });
      await server.close();
      await rm(outDir, { recursive: true });
    },
    { scope: "worker", timeout: 240_000 },
  ],

  async backend({ site }, use, info) {
    const backend = new Backend(site);
    try {
      await backend.start();
      await use(backend);
    } finally {
      await backend.stop();
      if (info.status !== "passed") await writeFile(info.outputPath("servers.log"), backend.logs());
    }
  },

  // eslint-disable-next-line @typescript-eslint/no-unused-vars -- Naming `backend` starts it.
  async open({ site, backend, context }, use) {
    const uncaught: Error[] = [];
    context.on("weberror", (error) => uncaught.push(error.error()));
    await use(async (page, status = "Live") => {
      const tab = await context.newPage();
      await tab.goto(`${site.origin}/#/${page}`);
      await expect(tab.getByRole("status")).toHaveText(status);
      return tab;
    });
    expect(uncaught).toEqual([]);
  },
});

export const card = (tab: Page, id: string) => tab.getByRole("article", { name: `Order ${id}` });

export const messages = (tab: Page) => tab.getByRole("list", { name: "Feed" }).locator("p");

/** Fails every request whose body matches, as a network would, until the function it returns is called. */
export async function block(context: BrowserContext, operation: RegExp) {
  const handler = (route: Route) =>
    operation.test(route.request().postData() ?? "") ? route.abort() : route.fallback();
  await context.route("**/graphql", handler);
  return () => context.unroute("**/graphql", handler);
}
