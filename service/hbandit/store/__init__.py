"""Tables and every SQL statement. Each function takes the transaction that it runs in."""
