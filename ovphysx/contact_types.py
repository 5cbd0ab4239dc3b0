"""The rows of the contact report. docs/reference/queries.md lists their members."""

import numpy as np

__all__ = ["ContactEventHeader", "ContactPoint", "FrictionAnchor"]


class ContactEventHeader(np.record):  # type: ignore[misc]
    """A pair of colliders that was found, persists or was lost, and which rows are its points and anchors."""


class ContactPoint(np.record):  # type: ignore[misc]
    """A point of a pair, with the normal impulse on `actor0`."""


class FrictionAnchor(np.record):  # type: ignore[misc]
    """A point of a pair, with the friction's impulse on `actor0`."""
