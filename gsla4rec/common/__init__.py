"""What every part uses: the user's error, the log, threads and torchrun's ranks."""
