from groundglass.cli import main

main()
