"""Turns failures, hits and dropped records into what travels to the driver."""
