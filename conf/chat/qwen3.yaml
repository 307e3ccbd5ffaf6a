name: qwen3
