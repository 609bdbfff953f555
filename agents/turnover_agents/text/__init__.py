"""Players that read and write text, such as language models."""
