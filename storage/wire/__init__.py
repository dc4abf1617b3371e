"""gRPC over HTTP/2, as far as etcd needs it: one request, and then one answer or a stream of them.

docs/architecture.md says why no library does this.
"""
