from sweepkit.cli import main

main()
