"""What the operator counts about its own work."""

from prometheus_client import Counter, Gauge, Histogram, Info

BUILD = Info("fedwright_build", "The operator's release.")
RECONCILES = Counter("fedwright_reconciles", "Passes over a resource, by how they ended.", ["kind", "outcome"])
RECONCILE_SECONDS = Histogram(
    "fedwright_reconcile_seconds", "How long a pass took.", ["kind"], buckets=(0.005, 0.02, 0.1, 0.5, 2, 10)
)
QUEUE_LENGTH = Gauge("fedwright_queue_length", "Resources that wait for a pass.")
API_REQUESTS = Counter("fedwright_api_requests", "Requests to the Kubernetes API, except watches.", ["method", "code"])
WATCH_STALLED = Gauge("fedwright_watch_stalled", "1 while a watch misses changes.")
WATCH_CHECKED = Gauge("fedwright_watch_checked_timestamp_seconds", "When the watches were last compared with a list.")
