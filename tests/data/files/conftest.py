import pytest

from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.csv", labelled=True, whole=False, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        file = RecordFile(str(path), ReadOptions(**options), labelled=labelled)
        records = list(file)
        read.account = "\n".join(file.reading.summary())
        return records if whole else [(x.text, x.label) if labelled else x.text for x in records]

    return read
