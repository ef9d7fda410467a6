"""Let a language model label the documents that would teach a small model most."""
