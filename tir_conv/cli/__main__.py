"""`python -m tir_conv.cli`."""

import sys

from tir_conv.cli import main

sys.exit(main())
