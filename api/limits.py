"""Every size and time limit, each of which `forestay serve --limit NAME=VALUE` can change."""

from dataclasses import dataclass

MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 3 * MIB
    object_bytes: int = int(1.4 * MIB)
    nesting: int = 200
    alias_growth: int = 100
    render_objects: int = 20_000
    render_bytes: int = 256 * MIB
    render_seconds: int = 120
    render_memory_bytes: int = 2048 * MIB
    fetch_seconds: int = 120
    checkout_bytes: int = 1024 * MIB
    cache_bytes: int = 4096 * MIB
    namespace_record_bytes: int = 512 * MIB
    requests_in_flight: int = 400
    connections: int = 10_000
    anonymous_connections: int = 1024
    cluster_answer_bytes: int = 64 * MIB
    cluster_list_bytes: int = 512 * MIB
    admission_seconds: int = 45
    cel_seconds: int = 2
    cel_memory_bytes: int = 512 * MIB
    stalled_reader_seconds: int = 30

    def describe(self, limit: str) -> str:
        """Name a limit in a refusal the way its flag spells it."""
        return f"the limit {limit.replace('_', '-')}={getattr(self, limit)}"
