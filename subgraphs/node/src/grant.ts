type Id = string | number | bigint;

/** A list means any of its items. Null, undefined and an empty list match nothing. */
export type MatchValue = Id | readonly Id[] | null | undefined;

/** What a subscriber may see, and for how long. */
export interface Grant {
  /** Delivers only events that have these values at these paths, whatever the arguments say. */
  match?: Readonly<Record<string, MatchValue>>;
  /** Ends the subscription at this time with `SUBSCRIPTION_EXPIRED`. */
  expiresAt?: Date;
}

export function grantFields({ match = {}, expiresAt }: Grant): Record<string, string | undefined> {
  const expiry = expiresAt?.getTime();
  if (Number.isNaN(expiry)) throw new RangeError("the grant's `expiresAt` is an invalid date");
  return {
    match: Object.keys(match).length > 0 ? JSON.stringify(match, keepEveryPath) : undefined,
    expiresAt: expiry === undefined ? undefined : String(Math.max(expiry, 0)),
  };
}

/** JSON would drop a path whose value is undefined, and with it the restriction. */
function keepEveryPath(_path: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return ["undefined", "function", "symbol"].includes(typeof value) ? null : value;
}
