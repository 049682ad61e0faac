"""The APIs in which a program speaks to the gateway. Only these files know their JSON."""
