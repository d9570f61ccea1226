"""Every use of a library's private names."""
