from cli.plugin.main import main

main()
