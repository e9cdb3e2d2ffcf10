"""The rule that puts two or three layers in one kernel."""
