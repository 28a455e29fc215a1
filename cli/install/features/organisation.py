"""The JSON Schema of the organisation's file, which is published with the manifests."""


def organisation_schema() -> tuple[str, str]:
    # Only `make generate` needs these.
    from cli.plugin.features.organisation.schema import schema
    from cli.plugin.runtime.output import serialise

    return "organisation.schema.json", serialise("json", schema())
