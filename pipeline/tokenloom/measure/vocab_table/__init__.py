"""A vocabulary as a table, with a row for each token: `vocab.tsv`, and what shows it."""
