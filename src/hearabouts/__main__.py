from hearabouts.cli import main

main()
