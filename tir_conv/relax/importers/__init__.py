"""All that makes up for TVM's importers. Each fault has a test in `tests/relax/test_importers.py`."""
