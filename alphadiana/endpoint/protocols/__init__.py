"""The APIs in which we speak to a model server. Only these files know their JSON."""
