"""`python -m npucc`, for where scripts are not on the PATH."""

from npucc.cli import main

main()
