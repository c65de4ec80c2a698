"""The process that listens on port 49999. It runs no code of the user's."""
