"""`unsway serve`."""
