from medtree_sql.cli import main

main(prog_name="medtree")
