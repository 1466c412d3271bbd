import { gql, type TypedDocumentNode } from "@apollo/client";

import type { Positioned } from "../resumable";

export interface Task {
  __typename: "Task";
  id: string;
  title: string;
  state: "OPEN" | "CLAIMED" | "DONE";
  assignee: string | null;
  progress: number;
  version: number;
}

export interface Board {
  __typename: "TaskBoard";
  tasks: Task[];
  online: string[] | null;
}

export interface BoardEvent extends Board, Positioned {
  change:
    | "SNAPSHOT"
    | "CREATED"
    | "CLAIMED"
    | "RELEASED"
    | "PROGRESS"
    | "COMPLETED"
    | "LOGIN"
    | "FORCE_LOGOUT";
  userId: string | null;
  at: number;
}

type TaskMutation<TVariables> = TypedDocumentNode<Record<string, { id: string }>, TVariables>;

const BOARD = gql`
  fragment Board on TaskBoard {
    online
    tasks {
      id
      title
      state
      assignee
      progress
      version
    }
  }
`;

export const TASKS: TypedDocumentNode<{ tasks: Board }, { jobId: string }> = gql`
  query Tasks($jobId: ID!) {
    tasks(jobId: $jobId) {
      ...Board
    }
  }
  ${BOARD}
`;

export const ACTIVE_TASKS: TypedDocumentNode<
  { activeTasks: BoardEvent },
  { jobId: string; after?: string }
> = gql`
  subscription ActiveTasks($jobId: ID!, $after: String) {
    activeTasks(jobId: $jobId, after: $after) {
      ...Board
      change
      userId
      at
      cursor
      previousCursor
    }
  }
  ${BOARD}
`;

export const TASKS_CURSOR: TypedDocumentNode<
  { tasksCursor: string | null },
  Record<string, never>
> = gql`
  query TasksCursor {
    tasksCursor
  }
`;

// These select no state: a late answer would overwrite what the stream has brought since.

export const CREATE_TASK: TaskMutation<{ jobId: string; title: string }> = gql`
  mutation CreateTask($jobId: ID!, $title: String!) {
    createTask(jobId: $jobId, title: $title) {
      id
    }
  }
`;

export const CLAIM_TASK: TaskMutation<{ taskId: string; userId: string }> = gql`
  mutation ClaimTask($taskId: ID!, $userId: ID!) {
    claimTask(taskId: $taskId, userId: $userId) {
      id
    }
  }
`;

export const RELEASE_TASK: TaskMutation<{ taskId: string; userId: string }> = gql`
  mutation ReleaseTask($taskId: ID!, $userId: ID!) {
    releaseTask(taskId: $taskId, userId: $userId) {
      id
    }
  }
`;

export const HEARTBEAT: TypedDocumentNode<{ heartbeat: number }, { userId: string }> = gql`
  mutation Heartbeat($userId: ID!) {
    heartbeat(userId: $userId)
  }
`;
