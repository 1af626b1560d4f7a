from embedjit.cli import main

main(prog_name="embedjit")
