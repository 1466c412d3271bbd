import type { ErrorLike } from "@apollo/client";

interface Props {
  title: string;
  error: ErrorLike | undefined;
  onRetry?: () => void;
}

/** An inline error; nothing if there is none. */
export function Problem({ title, error, onRetry }: Props) {
  if (!error) return null;
  return (
    <div className="notice problem" role="alert">
      <p>
        <strong>{title}.</strong> {error.message}
      </p>
      {onRetry && <button onClick={onRetry}>Try again</button>}
    </div>
  );
}
