import pandas as pd
import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text, bytes or a DataFrame's CSV to a file, and return its path."""

    def save(content, name="private name.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return str(path)

    return save
