"""gRPC over HTTP/2, as far as etcd needs it: one request, and then one answer or a stream of them.

The libraries for this cost more than all the rest of a write, as docs/performance.md shows.
"""
