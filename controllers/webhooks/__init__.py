"""Keep Forestay's webhook configurations in the cluster. The handlers are in `admission/webhooks`."""
