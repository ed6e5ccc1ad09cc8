pytest_plugins = ["tests.trained"]
