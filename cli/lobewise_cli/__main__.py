from lobewise_cli.main import main

main()
