"""The webhook's own certificates, and the node agent that installs registries' CAs."""
