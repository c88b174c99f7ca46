"""A fleet over weeks: what to repair, where the air is bad, and what drivers breathed."""
