"""What every tool needs: errors, flags, output files, and calls to the daemon."""
