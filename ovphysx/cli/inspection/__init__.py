"""What `ovphysx inspect` finds out about a scene."""
