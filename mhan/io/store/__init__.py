"""The store: review queues and editors' answers, in one SQLite file."""

from mhan.io.store.answers import Answer, add_answers, answered_documents
from mhan.io.store.database import Store, StoreError

__all__ = ["Answer", "Store", "StoreError", "add_answers", "answered_documents"]
