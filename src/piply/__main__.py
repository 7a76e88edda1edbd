from piply.cli import main

main()
