import { createHash } from "node:crypto";

/** Repeatable choices: the same seed gives the same cases. */
export class Random {
  readonly #seed: string;
  #draws = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  below(bound: number): number {
    const hash = createHash("sha256").update(`${this.#seed}:${String(this.#draws++)}`);
    return hash.digest().readUInt32BE() % bound;
  }

  percent(chance: number): boolean {
    return this.below(100) < chance;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  several<T>(least: number, most: number, make: () => T): T[] {
    return Array.from({ length: least + this.below(most - least + 1) }, make);
  }
}
