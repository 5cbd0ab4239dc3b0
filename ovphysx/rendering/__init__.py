"""What a scene looks like, for cameras, films and the viewer. See docs/design/rendering.md."""
