"""Log parsing, classification and limits that all retry policies share."""
