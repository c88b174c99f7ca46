"""Rollout by pull: a revision of the fleet's files is fetched, checked, tried and kept."""
