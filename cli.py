"""Runs the command line from a checkout: python cli.py train --demo"""

from embedjit.cli import main

if __name__ == "__main__":
    main()
