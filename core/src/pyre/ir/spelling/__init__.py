"""How types and attributes are written. Their kinds need that, so it lies below the text of ops."""
