"""The first `check`, which proves that the router can be reached and wants the subscription."""

import asyncio

import httpx

from ._allow_list import origin
from ._refusal import Refusal
from ._request import SubscribeRequest

_TIMEOUT_SECONDS = 5  # For all tries together.
_RETRY_PAUSES_MS = [5, 15, 40, 80, 160]
_POOL_IDLE_SECONDS = 3  # Below the 5 s after which Hive's routers close an idle connection.


def new_client() -> httpx.AsyncClient:
    # A redirect or a proxy would take the request to somewhere the allow-list never saw. Given a
    # transport, httpx takes no proxy from the environment, and still reads SSL_CERT_FILE.
    limits = httpx.Limits(max_connections=100, keepalive_expiry=_POOL_IDLE_SECONDS)
    return httpx.AsyncClient(
        transport=httpx.AsyncHTTPTransport(limits=limits),
        follow_redirects=False,
        timeout=None,
        headers={"content-type": "application/json", "subscription-protocol": "callback/1.0"},
    )


async def check(client: httpx.AsyncClient, url: httpx.URL, request: SubscribeRequest) -> None:
    body = {
        "kind": "subscription",
        "action": "check",
        "id": request.subscription_id,
        "verifier": request.verifier,
    }
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            status = await _post_patiently(client, url, body)
    except TimeoutError:
        cause = f"it did not answer within {_TIMEOUT_SECONDS}s"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        cause = str(error) or type(error).__name__
    else:
        if httpx.codes.is_success(status):
            return
        cause = f"it answered {status}"
    message = f"the router's callback at {origin(url)} failed its check: {cause}"
    raise Refusal(502, "CALLBACK_CHECK_FAILED", message)


async def _post_patiently(client: httpx.AsyncClient, url: httpx.URL, body: object) -> int:
    for pause in _RETRY_PAUSES_MS:
        try:
            status = await _post(client, url, body)
            # Hive Gateway starts listening only after it has sent its request.
            if status != httpx.codes.NOT_FOUND:
                return status
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            pass  # A pooled connection can close just as it is used.
        await asyncio.sleep(pause / 1000)
    return await _post(client, url, body)


async def _post(client: httpx.AsyncClient, url: httpx.URL, body: object) -> int:
    async with client.stream("POST", url, json=body) as response:
        # Read to the end, so that the connection is reused, but keep nothing.
        async for _ in response.aiter_raw():
            pass
        return response.status_code
