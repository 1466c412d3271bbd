"""Works on claimed tasks and publishes their progress.

A producer needs nothing of Watcher's: it adds JSON to the Redis stream that the schema's
`@watch` names, and the watcher does the rest.
"""

import argparse
import json
import logging
import os
import signal
import threading
from typing import TypedDict

import redis
from redis.client import Pipeline

TOPIC = "tasks.activity"
TOPIC_LENGTH = 100_000
TASKS = f"{{{TOPIC}}}:v1:tasks"
TICK_SECONDS = 1.0

log = logging.getLogger("worker")


class Task(TypedDict):
    id: str
    jobId: str
    title: str
    state: str
    assignee: str | None
    progress: int
    version: int


def advance(pipe: Pipeline, step: int) -> None:
    """Moves every claimed task on. Runs under WATCH, so it cannot undo a release."""
    tasks: list[Task] = [json.loads(text) for text in pipe.hvals(TASKS)]
    seconds, micros = pipe.time()
    pipe.multi()
    for task in tasks:
        if task["state"] != "CLAIMED":
            continue
        task["progress"] = min(100, task["progress"] + step)
        task["version"] += 1
        done = task["progress"] == 100
        if done:
            task["state"] = "DONE"
        event = {
            "change": "COMPLETED" if done else "PROGRESS",
            "userId": task["assignee"],
            "at": seconds * 1000 + micros // 1000,
            "tasks": [task],
            "jobIds": [task["jobId"]],
        }
        pipe.hset(TASKS, task["id"], json.dumps(task))
        pipe.xadd(TOPIC, {"data": json.dumps(event)}, maxlen=TOPIC_LENGTH)


def run(client: redis.Redis, step: int, stop: threading.Event) -> None:
    while not stop.wait(TICK_SECONDS):
        try:
            client.transaction(lambda pipe: advance(pipe, step), TASKS)
        except redis.RedisError as error:
            log.warning("Redis failed, trying again: %s", error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--redis",
        metavar="URL",
        default=os.environ.get("WORKER_REDIS", "redis://127.0.0.1:6379"),
        help="the Redis of the tasks subgraph (default: $WORKER_REDIS, or the local one)",
    )
    parser.add_argument(
        "--step",
        metavar="PERCENT",
        type=int,
        default=3,
        help="progress a second on each claimed task (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if not 1 <= arguments.step <= 100:
        parser.error("--step must be from 1 to 100")
    try:
        client = redis.Redis.from_url(arguments.redis, socket_timeout=5)
    except ValueError as error:
        parser.error(f"--redis: {error}")

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    stop = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())
    log.info("publishing progress to %s", TOPIC)
    run(client, arguments.step, stop)


if __name__ == "__main__":
    main()
