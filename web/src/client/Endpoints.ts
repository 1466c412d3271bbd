const STORAGE_KEY = "watcher.endpoint.v1";

/**
 * The routers, and which of them is in use.
 *
 * The choice is kept in storage that all tabs share. A tab that holds no connection of its own
 * would otherwise learn of a router's death by losing a mutation to it.
 */
export class Endpoints {
  readonly #urls: [string, ...string[]];
  readonly #storage: Pick<Storage, "getItem" | "setItem">;

  /** `list` is one URL, or several with commas between. */
  constructor(list: string, storage: Pick<Storage, "getItem" | "setItem">) {
    const [first, ...rest] = new Set(
      list
        .split(",")
        .map((url) => url.trim())
        .filter(Boolean),
    );
    if (!first) throw new Error("VITE_GRAPHQL_URL names no router.");
    this.#urls = [first, ...rest];
    this.#storage = storage;
  }

  get current(): string {
    const chosen = this.#storage.getItem(STORAGE_KEY);
    return this.#urls.find((url) => url === chosen) ?? this.#urls[0];
  }

  /** Moves on from `url`. Several requests that fail together move it only once. */
  failed(url: string): void {
    if (url !== this.current) return;
    this.#storage.setItem(STORAGE_KEY, this.#urls[this.#urls.indexOf(url) + 1] ?? this.#urls[0]);
  }
}
