"""Published tables, and the protocol that changes them one complete run at a time."""
