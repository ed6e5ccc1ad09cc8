from gsla4rec.cli import main

main(prog_name="gsla4rec")
