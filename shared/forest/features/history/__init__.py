"""Who changed what: turning what was stored into records, and deciding who may see them and for how long."""
