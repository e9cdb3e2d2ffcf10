"""From a scheduled module to device source, a binary and a launch plan."""
