from segwright.cli import main

main()
