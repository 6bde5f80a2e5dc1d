"""Job files: doing their steps once, and having them done regularly."""
