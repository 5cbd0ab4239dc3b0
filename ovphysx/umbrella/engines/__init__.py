"""The engines that come with the package, and what they share."""
