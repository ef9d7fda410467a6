"""Prediction over many documents: streams, shards, worker processes and Dask."""
