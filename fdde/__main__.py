from fdde.cli import run_program

run_program()
