"""Reads deformables and their attachments."""
