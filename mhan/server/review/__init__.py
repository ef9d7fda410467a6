"""The review page, on which editors answer the store's queue."""
