"""Settings: their types and rules (`schema`), YAML and overrides (`load`), sweep axes (`space`)."""
