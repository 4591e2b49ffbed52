"""The set-up that runs on the box, as root."""
