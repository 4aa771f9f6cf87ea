"""The child side: fork server, confinement, QuickJS and the guest SDK."""
