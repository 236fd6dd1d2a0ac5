"""The ways in: activation, config files, the command, pytest and IPython."""
