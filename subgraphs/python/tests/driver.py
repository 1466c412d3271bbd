"""Lets e2e/sdks/contract.ts call the installed package: POST /ACTION with that file's `Call`."""

import os
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import uvicorn
from redis.asyncio import Redis, RedisCluster
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from watcher_subgraph import AllowList, Grant, Refusal, Registrar, SubscribeRequest


@cache
def client(url: str, is_cluster: bool) -> Redis | RedisCluster:
    return RedisCluster.from_url(url) if is_cluster else Redis.from_url(url)


@cache
def registrar(
    redis: Redis | RedisCluster, subgraph: str, prefix: str, allow: tuple[str, ...]
) -> Registrar:
    return Registrar(redis, subgraph, prefix=prefix, allow_callbacks=allow)


def grant(terms: dict[str, Any]) -> Grant:
    expires_at = None
    if "expiresAt" in terms:
        expires_at = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=terms["expiresAt"])
    return Grant(match=terms.get("match", {}), expires_at=expires_at)


async def perform(action: str, call: dict[str, Any]) -> str | None:
    allow = tuple(call.get("allow", ()))
    if action == "allow":
        AllowList(allow).check(call["url"])
        return None
    redis = client(call["redis"], call.get("isCluster", False))
    subject = registrar(redis, call["subgraph"], call.get("prefix", ""), allow)
    if action == "head":
        return await subject.head()
    raw = [(name.encode(), value.encode()) for name, value in call.get("headers", ())]
    request = SubscribeRequest.parse(call["request"], Headers(raw=raw))
    await subject.register(request, grant(call.get("grant", {})))
    return None


async def answer(request: Request) -> JSONResponse:
    try:
        value = await perform(request.path_params["action"], await request.json())
    except Refusal as error:
        refusal = {"status": error.status, "code": error.code}
        return JSONResponse({"refusal": refusal, "message": str(error)})
    except ValueError as error:
        return JSONResponse({"invalid": str(error)})
    return JSONResponse({"value": value})


app = Starlette(routes=[Route("/{action}", answer, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), timeout_keep_alive=600)
