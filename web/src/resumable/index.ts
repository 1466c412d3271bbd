export { backoff, MAX_ATTEMPTS } from "./backoff";
export { errorsIn, isTransient, isTransientStatus } from "./errors";
export type { Positioned, StreamContext } from "./protocol";
export type { StreamState, StreamStatus } from "./ResumableStream";
export { shareBetweenTabs } from "./shareBetweenTabs";
export { type ResumableSubscription, useResumableSubscription } from "./useResumableSubscription";
