name: gemma
