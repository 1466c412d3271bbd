const FIRST_DELAY_MS = 300;
const LONGEST_DELAY_MS = 10_000;

/** Failures in a row after which the user is told. */
export const MAX_ATTEMPTS = 5;

/** The wait after `failures` failures in a row. Jitter spreads out the clients of a dead router. */
export function backoff(failures: number): number {
  const ceiling = Math.min(LONGEST_DELAY_MS, FIRST_DELAY_MS * 2 ** failures);
  return Math.max(FIRST_DELAY_MS, (ceiling / 2) * (1 + Math.random()));
}
