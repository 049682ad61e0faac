"""Where an agent's programs run, cut off from references and from each other."""
