"""What `report` knows of each namespace, and the list through which features add to that."""
