"""What an owner is told: findings, warnings and trends."""
