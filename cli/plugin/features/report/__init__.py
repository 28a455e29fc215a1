"""`report`: the whole organisation, for people without kubectl."""
