from tabtrust.cli.main import main

main()
