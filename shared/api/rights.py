"""How a right that Hedgerow's accounts lack is recognised, and what to do about it."""

from shared.api.resource import Resource


def is_missing_right(message: str, kind: Resource) -> bool:
    """Say whether the API server's message is RBAC's refusal for this kind."""
    return " is forbidden: " in message and f' resource "{kind.plural}" in API group "{kind.group}"' in message


def how_to_grant(kind: Resource) -> str:
    return f'add {{group: "{kind.group}", resource: {kind.plural}}} to the value rbac.kinds of the installation'
