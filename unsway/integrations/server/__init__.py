"""`unsway serve`: a proxy, a hosted team or model, and routes that only clean."""
