"""The registration contract: check the callback, write the record, announce it in the event log.

The announcement is what starts delivery. A record without one is never served, and expires.
"""

import asyncio
import hashlib
import logging
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from itertools import chain
from typing import Any

from redis import exceptions
from redis.asyncio import Redis, RedisCluster

from ._allow_list import AllowList
from ._check import check, new_client
from ._grant import Grant, grant_fields
from ._refusal import Refusal
from ._request import SubscribeRequest, request_fields

_REDIS_TIMEOUT_SECONDS = 2
_REDIS_FAULTS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)

_log = logging.getLogger("watcher_subgraph")


class Registrar:
    """Hands one subgraph's subscriptions to the watchers, and keeps nothing."""

    def __init__(
        self,
        redis: Redis | RedisCluster,
        subgraph: str,
        *,
        prefix: str = "",
        allow_callbacks: Iterable[str] = (),
    ) -> None:
        """The arguments mirror the watcher's --redis, --schema NAME=, --redis-prefix and
        --allow-callback."""
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,128}", subgraph):
            rule = "must be 1 to 128 letters, digits, '.', '_' or '-'"
            raise ValueError(f"the subgraph name {subgraph!r} {rule}")
        if re.search("[{}]", prefix):
            rule = "must not contain braces: Redis Cluster reads them as a tag"
            raise ValueError(f"the Redis prefix {prefix!r} {rule}")
        self._redis = redis
        self._subgraph = subgraph
        self._prefix = prefix
        self._allow = AllowList(allow_callbacks)
        self._http = new_client()
        self._tasks: set[asyncio.Task[None]] = set()

    async def register(self, request: SubscribeRequest, grant: Grant | None = None) -> None:
        """Registers a subscription that the caller has validated and authorized, or raises a
        `Refusal`. Once it has begun to write, it finishes even if it is cancelled."""
        record = {
            "v": "1",
            "nonce": secrets.token_hex(16),
            "subgraph": self._subgraph,
            "createdAt": str(time.time_ns() // 1_000_000),
            **request_fields(request),
            **grant_fields(grant or Grant()),
        }
        await check(self._http, self._allow.check(request.callback_url), request)
        ttl = _ttl_seconds(request.heartbeat_interval_ms)
        await asyncio.shield(self._spawn(self._store(record, ttl)))

    async def head(self) -> str:
        """The cursor at the head of the event log. Take it, query, then subscribe after it, and
        no event falls in between."""
        try:
            head = await self._hget(self._own("meta"), "head")
        except _REDIS_FAULTS as error:
            raise _unavailable("read the head cursor", error) from None
        if head is None:
            message = f"no watcher has opened the event log of subgraph {self._subgraph!r} yet"
            raise Refusal(503, "SERVICE_UNAVAILABLE", message)
        return head

    async def aclose(self) -> None:
        """Finishes its writes and closes its connections to routers. Redis is the caller's."""
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.aclose()

    async def _store(self, record: dict[str, str], ttl: int) -> None:
        key = hashlib.sha256(record["callbackUrl"].encode()).hexdigest()[:32]
        name, nonce = f"{self._prefix}sub:{key}", record["nonce"]

        async def write() -> None:
            async with self._redis.pipeline(transaction=True) as transaction:
                transaction.delete(name)
                transaction.hset(name, items=list(chain(*record.items())))
                transaction.expire(name, ttl)
                await transaction.execute()

        try:
            await _call(write)
            # Outside the transaction, because on a cluster the log is in another slot. Safe to
            # repeat: a watcher ignores a second announcement of the same nonce.
            await _call(
                lambda: self._redis.xadd(self._own("log"), {"register": key, "nonce": nonce})
            )
        except _REDIS_FAULTS as error:
            # The refusal does not wait for a Redis that may be hanging.
            self._spawn(self._withdraw(name, nonce))
            raise _unavailable("register the subscription", error) from None

    async def _withdraw(self, name: str, nonce: str) -> None:
        """Deletes a record, unless the router has registered again."""
        try:
            if await self._hget(name, "nonce") == nonce:
                await _call(lambda: self._redis.delete(name))
        except _REDIS_FAULTS:
            _log.debug("left %s to its TTL", name)

    async def _hget(self, name: str, field: str) -> str | None:
        value: bytes | str | None = await _call(lambda: self._redis.hget(name, field))
        return value.decode() if isinstance(value, bytes) else value

    def _own(self, name: str) -> str:
        return f"{self._prefix}watcher:{{{self._subgraph}}}:{name}"

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        # The event loop holds its tasks only weakly.
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _ttl_seconds(interval_ms: int) -> int:
    return max(60, math.ceil(3 * interval_ms / 1000)) if interval_ms else 3600


async def _call(command: Callable[[], Awaitable[Any]]) -> Any:
    """Gives up at the time-out, and tries once more if the connection was dead."""
    async with asyncio.timeout(_REDIS_TIMEOUT_SECONDS):
        try:
            return await command()
        except exceptions.ConnectionError:
            return await command()


def _unavailable(action: str, error: Exception) -> Refusal:
    """Clients may see this, so Redis's own words, which name keys and hosts, stay in the log."""
    # redis-py quotes a transaction's failed command first, and that holds the verifier.
    words = str(error).rpartition("of pipeline caused error: ")[2]
    _log.warning("cannot %s: %s %s", action, type(error).__name__, words)
    match error:
        case exceptions.OutOfMemoryError():
            cause = "is out of memory"
        case exceptions.ResponseError():
            cause = "refused the command"
        case _:
            cause = "is unavailable"
    return Refusal(503, "SERVICE_UNAVAILABLE", f"cannot {action}: Redis {cause}; try again")
