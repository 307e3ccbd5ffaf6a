name: llama3
