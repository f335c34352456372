import sys

from unsway.cli import main

sys.exit(main())
