"""Where data comes from. Every kind of source follows `protocol.Source`."""
