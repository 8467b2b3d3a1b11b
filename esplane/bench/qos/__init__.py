"""Voice beside bulk traffic: `esplane bench calls`."""
