/**
 * The last cursor that this tab has handled.
 *
 * Storage is read once, at the start. All tabs write to it, so a tab that read it again would take
 * events that only another tab has seen for repeats.
 */
export class Bookmark {
  readonly #storageKey: string;
  #cursor: string | undefined;

  constructor(key: string) {
    this.#storageKey = `watcher.cursor.v1:${key}`;
    this.#cursor = withStorage((storage) => storage.getItem(this.#storageKey)) || undefined;
  }

  get cursor(): string | undefined {
    return this.#cursor;
  }

  /** Whether `cursor` lies beyond everything handled so far. */
  isBefore(cursor: string): boolean {
    return this.#cursor === undefined || this.#cursor < cursor;
  }

  advance(cursor: string): void {
    if (!this.isBefore(cursor)) return;
    this.#cursor = cursor;
    withStorage((storage) => storage.setItem(this.#storageKey, cursor));
  }

  clear(): void {
    this.#cursor = undefined;
    withStorage((storage) => storage.removeItem(this.#storageKey));
  }
}

function withStorage<T>(action: (storage: Storage) => T): T | undefined {
  try {
    return action(localStorage);
  } catch {
    // Storage is blocked or full. The only cost is that a reload starts from the head.
    return undefined;
  }
}
