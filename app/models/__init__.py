"""A common interface to language models, with adapters for Ollama and OpenAI-compatible endpoints."""
