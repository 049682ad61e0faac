"""How the processes of one experiment share its work, through the file system alone."""
