"""`python -m oloproof`."""

from oloproof.cli.entry import main

if __name__ == "__main__":
    main()
