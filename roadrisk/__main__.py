import sys

from roadrisk.cli.main import main

sys.exit(main())
