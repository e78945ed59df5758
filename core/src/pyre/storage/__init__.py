"""What Pyre keeps on disk: files in general, `.pyre` files, and the cache."""
