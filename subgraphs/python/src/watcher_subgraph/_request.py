"""A router's request, and the callback details in it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ._refusal import Refusal

MAX_REQUEST_BYTES = 1024 * 1024
"""The largest request body that a server should read."""

_MAX_URL_BYTES = 2048
_MAX_TOKEN_BYTES = 1024
_MIN_HEARTBEAT_MS = 10
_MAX_HEARTBEAT_MS = 24 * 60 * 60 * 1000
_DEFAULT_HEARTBEAT_MS = 5000


def is_callback(body: object) -> bool:
    """Whether a request's JSON body asks to be called back, however well it says where."""
    extensions = body.get("extensions") if isinstance(body, Mapping) else None
    return isinstance(extensions, Mapping) and extensions.get("subscription") is not None


@dataclass(frozen=True, kw_only=True)
class SubscribeRequest:
    """A router's request for a subscription."""

    query: str
    operation_name: str | None
    variables: dict[str, Any]
    subscription_id: str
    callback_url: str
    verifier: str = field(repr=False)
    heartbeat_interval_ms: int
    request_id: str | None

    @classmethod
    def parse(cls, body: object, headers: Mapping[str, str] | None = None) -> Self:
        """Reads a request's JSON body and its headers, or raises a `Refusal`."""
        if not isinstance(body, Mapping) or not _is_graphql(body):
            raise Refusal(400, "BAD_REQUEST", "the body is not a GraphQL request")
        if not is_callback(body):
            message = (
                "subscriptions are served by HTTP callback, and the request has no "
                "`extensions.subscription`: subscribe through a router in callback mode"
            )
            raise Refusal(400, "CALLBACK_REQUIRED", message)
        details = body["extensions"]["subscription"]
        if not isinstance(details, Mapping):
            raise _invalid("the value must be an object")

        # The snake-case names and the default interval are those of the protocol's preview.
        def text(name: str, preview_name: str, limit: int) -> str:
            value = details.get(name, details.get(preview_name))
            if isinstance(value, str) and 1 <= _size(value) <= limit:
                return value
            raise _invalid(f"`{name}` must be a string of 1 to {limit} bytes")

        interval = details.get("heartbeat_interval_ms", _DEFAULT_HEARTBEAT_MS)
        return cls(
            query=body["query"],
            operation_name=body.get("operationName") or None,
            variables=body.get("variables") or {},
            subscription_id=text("subscriptionId", "subscription_id", _MAX_TOKEN_BYTES),
            callback_url=text("callbackUrl", "callback_url", _MAX_URL_BYTES),
            verifier=text("verifier", "verifier", _MAX_TOKEN_BYTES),
            heartbeat_interval_ms=_interval(details.get("heartbeatIntervalMs", interval)),
            request_id=_request_id(headers or {}),
        )


def request_fields(request: SubscribeRequest) -> dict[str, str]:
    try:
        variables = json.dumps(
            request.variables, ensure_ascii=False, allow_nan=False, separators=(",", ":")
        )
    except (ValueError, RecursionError):
        raise Refusal(400, "BAD_REQUEST", "the variables are not plain JSON") from None
    if _size(request.query) + _size(variables) > MAX_REQUEST_BYTES:
        message = f"the operation and variables exceed {MAX_REQUEST_BYTES} bytes"
        raise Refusal(413, "REQUEST_TOO_LARGE", message)
    fields = {
        "subscriptionId": request.subscription_id,
        "callbackUrl": request.callback_url,
        "verifier": request.verifier,
        "heartbeatIntervalMs": str(request.heartbeat_interval_ms),
        "query": request.query,
        "variables": variables,
        "operationName": request.operation_name,
        "requestId": request.request_id,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _is_graphql(body: Mapping[str, object]) -> bool:
    name = body.get("operationName")
    return (
        isinstance(body.get("query"), str)
        and (name is None or isinstance(name, str) and _size(name) <= MAX_REQUEST_BYTES)
        and isinstance(body.get("variables"), dict | None)
    )


def _size(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Refusal(400, "BAD_REQUEST", "the request holds half a surrogate pair") from None


def _interval(value: object) -> int:
    if type(value) is int and (value == 0 or _MIN_HEARTBEAT_MS <= value <= _MAX_HEARTBEAT_MS):
        return value
    limits = f"{_MIN_HEARTBEAT_MS} to {_MAX_HEARTBEAT_MS}"
    raise _invalid(f"`heartbeatIntervalMs` must be 0, or {limits}")


def _request_id(headers: Mapping[str, str]) -> str | None:
    values = [value for name, value in headers.items() if name.lower() == "x-request-id"]
    return values[0] if len(values) == 1 and re.fullmatch("[!-~]{1,128}", values[0]) else None


def _invalid(rule: str) -> Refusal:
    return Refusal(400, "CALLBACK_INVALID", f"in `extensions.subscription`, {rule}")
