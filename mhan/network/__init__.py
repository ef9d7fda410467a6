"""The network in plain torch: ragged batches, encoders, attention, sharing and classifiers."""
