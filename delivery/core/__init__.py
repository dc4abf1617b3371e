"""The pure state machine: from facts and the ledger to the next ledger and a list of actions."""
