"""A running gateway's events."""

from support.netns import wait_until


def events(gateway, *names):
    """All that it keeps, of these kinds."""
    found, start = [], 0
    end = gateway.ask("events")["next"]
    while start < end:
        answer = gateway.ask("events", **{"from": start})
        found, start = found + answer["events"], answer["next"]
    return [event for event in found if event["event"] in names]


def wait_for_event(gateway, name, **fields):
    def find():
        return [
            event
            for event in events(gateway, name)
            if all(event.get(key) == fields[key] for key in fields)
        ]

    return wait_until(find, lambda: f"{name} with {fields}, among {events(gateway, name)}")[0]
