name: deepseek
