"""What `evaluate` says in words, tables and charts, and the page that holds them."""
