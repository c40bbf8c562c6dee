import sys

from edgeproof.cli.app import script

sys.exit(script())
