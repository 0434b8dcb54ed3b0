"""`queue report`."""

from orchestrator.cli.options import ManifestOption, ProfileOption


def write_html_report(manifest: ManifestOption = None, profile: ProfileOption = None) -> None:
    """Write one HTML page with every skill's GIFs, verdict and curves, and print its path."""
    from orchestrator.cli.selection import open_queue
    from orchestrator.state.redaction import make_redactor
    from orchestrator.views.report.page import write_report

    reader = open_queue(manifest, profile)
    print(write_report(reader, make_redactor(reader.paths)))
