"""All that makes up for TVM's importers. `tests/relax/test_importers.py` fails once TVM is mended."""
