"""Gives each kernel its layer, and follows the layers from level to level."""
