import sys

from letrec.cli import main

sys.exit(main())
