"""Runs captures through the daemon, and follows their packets and calls."""
