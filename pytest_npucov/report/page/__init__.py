"""The parts of the HTML pages: data for charts and tables, and the templates that show them."""
