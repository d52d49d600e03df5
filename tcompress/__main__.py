"""`python -m tcompress`."""

from tcompress.cli import main

if __name__ == "__main__":
    main()
