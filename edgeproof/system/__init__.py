"""What every part needs from the machine: settings, files, hashes, locks, processes and memory."""
