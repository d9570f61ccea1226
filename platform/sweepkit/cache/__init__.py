"""The feature cache: decoded pixels and frozen stages' outputs, computed once per node."""
