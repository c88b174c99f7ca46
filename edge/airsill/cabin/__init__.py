"""A vehicle's service and roster, and its cabin's ventilation."""
