"""What the fixtures return: the Model, and its census, layers, queries and traces."""
