"""The HTTP routes, one module for each kind of client or job."""
