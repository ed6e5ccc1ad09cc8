pytest_plugins = ["tests.trained", "tests.news"]
