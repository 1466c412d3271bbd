/**
 * Follows one subscription over any number of connections.
 *
 * Each event reaches `onEvent` once and in order, or else `refetch` is called to make up for it.
 * The two never overlap, so an event is never overwritten by a snapshot that is older than it.
 */

import type { ErrorLike } from "@apollo/client";
import { toErrorLike } from "@apollo/client/errors";
import { concatMap, defer, type Observable, Subscription, switchMap } from "rxjs";

import { backoff, MAX_ATTEMPTS } from "./backoff";
import type { Bookmark } from "./Bookmark";
import { graphQLErrorsOf, remedyFor } from "./errors";
import { eventOf, type Positioned, skippedCursor } from "./protocol";

/** A connection that lasted this long had recovered, even if no event came. */
const STABLE_AFTER_MS = 10_000;

/** `offline` goes on trying, as `reconnecting` does. Only `failed` waits for `retry`. */
export type StreamStatus = "connecting" | "live" | "reconnecting" | "offline" | "failed";

export interface StreamState {
  status: StreamStatus;
  /** Why it is `offline` or has `failed`; otherwise the latest event's GraphQL errors. */
  error?: ErrorLike | undefined;
}

interface Result {
  data?: unknown;
  error?: ErrorLike;
}

export interface StreamPorts<TEvent> {
  bookmark: Bookmark;
  head(): Promise<string>;
  refetch(): Promise<unknown>;
  open(after: string, onConnected: (connected: boolean) => void): Observable<Result>;
  onEvent(event: TEvent): void;
  onState(state: StreamState): void;
}

export class ResumableStream<TEvent extends Positioned> {
  readonly #ports: StreamPorts<TEvent>;
  #state: StreamState = { status: "connecting" };
  /** The current attempt, or the wait for the next. */
  #attempt = Subscription.EMPTY;
  #failures = 0;
  /** The caller's data lacks something that no event will bring. */
  #needsRefetch = true;
  /** An event was skipped without a cursor. Resuming before it would only meet it again. */
  #expectsGap = false;

  constructor(ports: StreamPorts<TEvent>) {
    this.#ports = ports;
  }

  /** Connects at once, in place of any connection or wait. */
  start(): void {
    this.#failures = 0;
    this.#publish({ status: "connecting" });
    this.#connect();
  }

  /** Forgets the cursor, and starts again from the head. */
  reset(): void {
    this.#forget();
    this.start();
  }

  stop(): void {
    this.#attempt.unsubscribe();
  }

  #connect(): void {
    const attempt = this.#replaceAttempt();
    let connectedAt = Infinity;
    const onConnected = (connected: boolean) => {
      if (attempt.closed) return;
      connectedAt = connected ? Date.now() : Infinity;
      if (connected) this.#publish({ status: "live" });
      else if (this.#state.status === "live") this.#publish({ status: "reconnecting" });
    };
    const onEnd = (error?: unknown) => {
      if (Date.now() - connectedAt >= STABLE_AFTER_MS) this.#failures = 0;
      this.#recover(error ?? this.#state.error ?? new Error("The server closed the stream."));
    };
    attempt.add(
      defer(() => this.#prepare(attempt))
        .pipe(
          switchMap((after) => this.#ports.open(after, onConnected)),
          concatMap((result) => this.#handle(result, attempt)),
        )
        .subscribe({ error: onEnd, complete: onEnd }),
    );
  }

  /** Cursor first, snapshot second: whatever the snapshot misses comes after the cursor. */
  async #prepare(attempt: Subscription): Promise<string> {
    const { bookmark } = this.#ports;
    const after = bookmark.cursor ?? (await this.#ports.head());
    if (attempt.closed) return after;
    bookmark.advance(after);
    if (this.#needsRefetch) await this.#refetch(attempt);
    return after;
  }

  /** Throws to end the connection. */
  async #handle({ data, error }: Result, attempt: Subscription): Promise<void> {
    const { bookmark } = this.#ports;
    const remedy = error && remedyFor(error);
    if (error && remedy !== "show" && remedy !== "refetch") throw toErrorLike(error) as Error;

    const event = eventOf<TEvent>(data);
    const errors = graphQLErrorsOf(error);
    const cursor = event?.cursor ?? skippedCursor(errors);
    if (cursor && !bookmark.isBefore(cursor)) return;

    const gap = event?.previousCursor && bookmark.isBefore(event.previousCursor);
    if (gap && !this.#expectsGap) throw new Error("Events were dropped on the way.");

    // A path shows that the error is an event's, and not a refusal of the whole subscription.
    const skipped = remedy === "refetch" || (!event && errors.some(({ path }) => path));
    if (gap || skipped) await this.#refetch(attempt);
    if (attempt.closed) return;

    if (event || skipped) {
      this.#expectsGap = !event;
      this.#failures = 0;
    }
    if (event) this.#ports.onEvent(event);
    if (cursor) bookmark.advance(cursor);
    this.#publish({
      status: event ? "live" : this.#state.status,
      error: remedy === "show" ? error : undefined,
    });
  }

  async #refetch(attempt: Subscription): Promise<void> {
    this.#needsRefetch = true;
    await this.#ports.refetch();
    if (!attempt.closed) this.#needsRefetch = false;
  }

  #recover(cause: unknown): void {
    const wait = this.#replaceAttempt();
    const error = toErrorLike(cause);
    const remedy = remedyFor(error);
    if (remedy === "stop") return this.#publish({ status: "failed", error });
    if (remedy === "restart") this.#forget();

    this.#failures += 1;
    const timer = setTimeout(() => this.#connect(), backoff(this.#failures));
    wait.add(() => clearTimeout(timer));
    this.#publish(
      this.#failures < MAX_ATTEMPTS ? { status: "reconnecting" } : { status: "offline", error },
    );
  }

  #replaceAttempt(): Subscription {
    this.stop();
    this.#attempt = new Subscription();
    return this.#attempt;
  }

  #forget(): void {
    this.#ports.bookmark.clear();
    this.#needsRefetch = true;
    this.#expectsGap = false;
  }

  #publish(state: StreamState): void {
    if (state.status === this.#state.status && state.error === this.#state.error) return;
    this.#state = state;
    this.#ports.onState(state);
  }
}
