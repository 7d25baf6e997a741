"""How well a mask agrees with its reference."""
