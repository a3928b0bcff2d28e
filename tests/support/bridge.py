"""Fault injection for the bridge: dropped and duplicated events."""


def inject_faults(sockets, event_type, copy_counts):
    """Sends each event of `event_type` (any type if None) `next(copy_counts)` times.

    Returns a list to which each matching event is appended.
    """
    send, matched_events = sockets.send_event, []

    def send_with_faults(event):
        is_match = event_type in (None, event.type)
        matched_events.extend([event] * is_match)
        for _ in range(next(copy_counts, 1) if is_match else 1):
            send(event)

    sockets.send_event = send_with_faults
    return matched_events
