"""From a config and its files to each language's labelled train, dev and test documents."""
