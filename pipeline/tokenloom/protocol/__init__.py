"""How a model is spoken to: special tokens and chat templates."""
