import sys

from tools.gpu.race import main

if __name__ == "__main__":
    sys.exit(main())
