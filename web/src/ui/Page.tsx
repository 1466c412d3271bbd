import type { ErrorLike } from "@apollo/client";
import type { ReactNode } from "react";

import type { ResumableSubscription, StreamStatus } from "../resumable";
import { Problem } from "./Problem";

/** From worst to best. */
const STATUS_LABELS: Record<StreamStatus, string> = {
  failed: "Stopped",
  offline: "Offline",
  reconnecting: "Reconnecting",
  connecting: "Connecting",
  live: "Live",
};

const TROUBLE: Partial<Record<StreamStatus, string>> = {
  failed: "Live updates have stopped",
  offline: "Live updates are paused",
};

interface Props {
  title: string;
  summary: string;
  streams: [ResumableSubscription, ...ResumableSubscription[]];
  query: { data: unknown; error?: ErrorLike; refetch: () => Promise<unknown> };
  actions: ReactNode;
  /** Shown once the query has data. */
  children: ReactNode;
}

/** A page's heading, the state of its worst stream, and its loading and error states. */
export function Page({ title, summary, streams, query, actions, children }: Props) {
  const rank = ({ status }: ResumableSubscription) => Object.keys(STATUS_LABELS).indexOf(status);
  const { status } = streams.reduce((worst, stream) =>
    rank(stream) < rank(worst) ? stream : worst,
  );
  const streamError = streams.find((stream) => stream.status === status && stream.error)?.error;
  const trouble = TROUBLE[status];
  // Once there is data the streams answer for it, and a poll that failed is no news.
  const loadError = query.data ? undefined : query.error;
  const retry = () => {
    streams.filter((stream) => stream.status !== "live").forEach((stream) => stream.retry());
    if (loadError) void query.refetch();
  };

  return (
    <>
      <div className="heading">
        <div>
          <h1>{title}</h1>
          <span className="connection" role="status" data-status={status}>
            {STATUS_LABELS[status]}
          </span>
          <p>{summary}</p>
        </div>
        <div className="actions">{actions}</div>
      </div>
      {loadError && !trouble ? (
        <Problem title={`${title} could not be loaded`} error={loadError} onRetry={retry} />
      ) : (
        <Problem
          title={trouble ?? "An update could not be read"}
          error={streamError}
          onRetry={trouble ? retry : undefined}
        />
      )}
      {query.data ? children : !loadError && !trouble && <Skeleton />}
    </>
  );
}

function Skeleton() {
  return (
    <div className="skeleton" role="progressbar" aria-label="Loading">
      <div className="card" />
      <div className="card" />
      <div className="card" />
    </div>
  );
}

export function Empty({ title, children }: { title: string; children: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}
