from hookrun.cli.main import main

main(prog_name="hookctl")
