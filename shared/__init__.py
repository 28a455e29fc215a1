"""What the webhook, the controller and the command line have in common."""
