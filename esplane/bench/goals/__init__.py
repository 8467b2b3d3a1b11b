"""The speed goals: `esplane bench compare` and `esplane bench targets`."""
