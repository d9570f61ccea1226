from tests.deploy.trained import trained  # noqa: F401
