"""The kinds and settings that the organisation's file holds. A feature adds its own in feature_list.py."""
