import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

MatchValue = str | int | Sequence[str | int] | None
"""A list means any of its items. None and an empty list match nothing."""

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What a subscriber may see, and for how long. The default adds no restriction."""

    match: Mapping[str, MatchValue] = field(default_factory=dict)
    """Delivers only events that have these values at these paths, whatever the arguments say."""

    expires_at: datetime | None = None
    """Ends the subscription at this time with SUBSCRIPTION_EXPIRED."""

    def __post_init__(self) -> None:
        if self.expires_at and self.expires_at.utcoffset() is None:
            raise ValueError("expires_at needs a time zone")


def grant_fields(grant: Grant) -> dict[str, str]:
    fields = {}
    if grant.match:
        fields["match"] = json.dumps(dict(grant.match), separators=(",", ":"))
    if grant.expires_at:
        millis = (grant.expires_at - _EPOCH) // timedelta(milliseconds=1)
        fields["expiresAt"] = str(max(millis, 0))
    return fields
