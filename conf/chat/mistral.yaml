name: mistral
