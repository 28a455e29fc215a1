"""What the plugin says of shares."""
