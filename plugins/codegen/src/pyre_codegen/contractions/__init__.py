"""The passes that prepare matrix products, convolutions and long reductions for their tiles."""
