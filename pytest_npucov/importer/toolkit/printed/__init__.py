"""Reads what ops say in their custom and their generic form, so that handlers need not ask."""
