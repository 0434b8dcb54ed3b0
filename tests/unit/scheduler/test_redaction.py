from orchestrator.state.redaction import redact_secrets


def test_overlapping_and_multiline_secrets_are_fully_redacted():
    secrets = ["abcdef", "abcdef-and-more", "first line\nsecond line", "1"]
    text = "1: abcdef-and-more, then the second line"
    assert redact_secrets(text, secrets) == "1: ***, then the ***"
