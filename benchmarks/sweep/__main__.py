import sys

from .timing import main

sys.exit(main())
