"""Files, caches, cores and progress: what any program needs of its machine."""
