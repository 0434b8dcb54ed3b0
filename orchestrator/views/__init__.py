"""Read-only views of a queue: the status JSON, the dashboard and the HTML report."""
