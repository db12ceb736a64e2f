"""The HTML pages: the data for their charts and tables, and their templates."""
