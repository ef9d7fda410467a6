"""Words to token ids to vectors: the sources, and alignment."""
