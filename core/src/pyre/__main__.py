from pyre.cli import main

main()
