"""The `act` stage: making attempts and recording them."""
