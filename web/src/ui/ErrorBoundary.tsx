import type { ErrorLike } from "@apollo/client";
import { toErrorLike } from "@apollo/client/errors";
import { Component, type PropsWithChildren } from "react";

import { Problem } from "./Problem";

export class ErrorBoundary extends Component<PropsWithChildren, { error?: ErrorLike }> {
  override state: { error?: ErrorLike } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error: toErrorLike(error) };
  }

  override render() {
    const { error } = this.state;
    if (!error) return this.props.children;
    return (
      <Problem
        title="This page broke"
        error={error}
        onRetry={() => this.setState({ error: undefined })}
      />
    );
  }
}
