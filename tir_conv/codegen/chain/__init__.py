"""A chain: two or three layers in one kernel, with what lies between them in shared memory."""
