"""`kubectl hns`. It acts through the ordinary API with the caller's own rights, and keeps HNC's layout and flags."""
