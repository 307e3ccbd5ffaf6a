"""A tokenizer as the files of llama.cpp or tiktoken, wherever those give the same ids."""
