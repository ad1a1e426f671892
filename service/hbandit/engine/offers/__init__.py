"""The one store of arms and offers: each arm is parsed, checked, encoded and stored once."""
