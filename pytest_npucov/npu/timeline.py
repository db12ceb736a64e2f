"""Events as a Chrome trace, a track for each device."""

import json
from collections.abc import Sequence

from pytest_npucov.npu.events import Event


def timeline_json(events: Sequence[Event], title: str) -> str:
    """Return the events in the Trace Event Format, with times in microseconds."""
    devices = dict.fromkeys(event.device for event in events)
    tracks = {device: number for number, device in enumerate(devices, start=1)}
    records = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    records += [
        {"ph": "M", "pid": 1, "tid": track, "name": "thread_name", "args": {"name": device}}
        for device, track in tracks.items()
    ]
    for event in events:
        # Viewers round to nanoseconds, and drop a slice that then overlaps its neighbour.
        start_ns = round(event.start_us * 1e3)
        end_ns = round((event.start_us + event.duration_us) * 1e3)
        records.append(
            {
                "ph": "X",
                "pid": 1,
                "tid": tracks[event.device],
                "name": event.name,
                "cat": event.group,
                "ts": start_ns / 1e3,
                "dur": (end_ns - start_ns) / 1e3,
                "args": {
                    "layer": event.layer,
                    "ops": event.ops,
                    "gops": event.gops,
                    "watts": event.watts,
                },
            }
        )
    lines = ",\n".join(map(json.dumps, records))
    return f'{{"displayTimeUnit": "ms", "traceEvents": [\n{lines}\n]}}\n'
