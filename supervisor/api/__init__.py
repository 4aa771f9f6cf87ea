"""The operations, the forms they are offered in, and start-up."""
