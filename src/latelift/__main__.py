"""`python -m latelift`."""

from latelift.cli import main

if __name__ == "__main__":
    main()
