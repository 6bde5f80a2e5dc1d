"""Which rows a payment study leaves out, and the ledger that accounts for them."""
