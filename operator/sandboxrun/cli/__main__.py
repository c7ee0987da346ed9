from sandboxrun.cli.main import main

main()
