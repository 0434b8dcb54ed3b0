"""The records that the queue stores, and the skill state derived from them."""
