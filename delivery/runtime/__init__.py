"""What one unit works with: its records, its deployer, and what it shares with the others."""
