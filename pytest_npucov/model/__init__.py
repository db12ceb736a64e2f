"""Settings and files into the lazy model that fixtures and the command line share."""
