"""From YAML files and `key=value` arguments to typed configs. Hydra stops here."""
