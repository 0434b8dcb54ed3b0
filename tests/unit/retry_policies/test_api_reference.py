import dataclasses

import pytest
from support.workspace import REPOSITORY

import retry_policies

REFERENCE = (REPOSITORY / "docs" / "retry-policy-api.md").read_text()


@pytest.mark.parametrize("name", retry_policies.__all__)
def test_public_name_and_its_fields_are_documented(name):
    assert f"`{name}`" in REFERENCE or f"`{name}(" in REFERENCE
    if dataclasses.is_dataclass(record := getattr(retry_policies, name)):
        section = REFERENCE.partition(f"### `{name}`\n")[2].partition("\n#")[0]
        names = [field.name for field in dataclasses.fields(record)]
        assert [name for name in names if f"`{name}`" not in section] == []
