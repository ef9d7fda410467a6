"""The REST API and its try-it page."""
