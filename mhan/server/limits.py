"""How much one request may ask, and how many may wait. docs/server.md states the same figures."""

BODY_BYTES = 5_000_000
BODY_SECONDS = 30
DOCUMENTS = 1_000
EXPLAINED_CHARACTERS = 200_000
# Each label that is explained lists every word of its document again.
EXPLAINED_CHARACTERS_BY_LABELS = 2_000_000
WAITING_PREDICTIONS = 256
WAITING_EXPLANATIONS = 32
WAITING_WRITES = 256
# The length of a label, a label set or an id in an answer.
NAME_CHARACTERS = 1_000
CONNECTIONS = 512
# A client that sends no request, or takes none of its answer, is dropped after this time.
STALLED_SECONDS = 10.0
# Requests have this long to finish once the server is told to stop. Docker kills after 10.
STOPPING_SECONDS = 8
RELOAD_SECONDS = 1.0
# Spot checks are written to the store this often.
SPOT_CHECK_SECONDS = 1.0
SEARCHED_LABEL_SETS = 100
# In /metrics, so many labels of each label set get a series.
LABEL_SERIES = 100
