"""Reading and writing packs: compressed archives that each hold the results of one sweep."""

import lzma
import zlib
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa
import pyarrow.parquet as pq

from icl_noise.store.files import atomic, reading

PACK_SUFFIX = ".zip.xz"
BATCH_MEANS = "batch_means.parquet"


def write_pack(path: Path, root: Path) -> None:
    """Archive the subjects of the store at `root`, without dates, so that a repeat is identical.

    The files are compressed together, because most of them are small and alike.
    """
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for file in sorted(root.glob("*/*/**/*.*")):
            if file.is_file():
                archive.writestr(ZipInfo(file.relative_to(root).as_posix()), file.read_bytes())
    with atomic(path) as temporary:
        temporary.write_bytes(lzma.compress(content.getvalue()))


def extract_packs(paths: Iterable[Path], root: Path) -> None:
    """Extract packs into one folder, joining the batch means of a subject that several hold."""
    for path in paths:
        with reading(path, BadZipFile, zlib.error, lzma.LZMAError, EOFError):
            content = path.read_bytes()
            if path.name.endswith(PACK_SUFFIX):  # the one pack of release 0.2.0 is a plain zip
                content = lzma.decompress(content)
            _extract_zip(ZipFile(BytesIO(content)), root)


def _extract_zip(archive: ZipFile, root: Path) -> None:
    in_archive = set(archive.namelist())
    earlier = {
        file: pq.ParquetFile(file).read()
        for file in root.glob(f"*/*/{BATCH_MEANS}")
        if file.relative_to(root).as_posix() in in_archive
    }
    archive.extractall(root)
    for file, table in earlier.items():
        joined = pa.concat_tables([table, pq.ParquetFile(file).read()])
        pq.write_table(joined, file, use_dictionary=False, compression="none")
