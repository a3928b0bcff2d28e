"""The Main Server: conversations, chat prompts and result delivery."""
