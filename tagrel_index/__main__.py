from tagrel_index.cli import main

main()
