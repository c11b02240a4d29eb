"""Reading and writing packs: compressed archives that each hold a sweep and its results."""

import lzma
import shutil
import zlib
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa
import pyarrow.parquet as pq

from icl_noise.store.files import guard_read

BATCH_MEANS = "batch_means.parquet"
_FOLDERS = ("sweeps", "runs", "baselines")


def compress_store(root: Path) -> bytes:
    """Archive the sweeps and subjects at `root`, without dates, so that a repeat is identical.

    The files are compressed together, because most of them are small and alike.
    """
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for file in sorted(file for name in _FOLDERS for file in root.glob(f"{name}/**/*")):
            if file.is_file():
                archive.writestr(ZipInfo(file.relative_to(root).as_posix()), file.read_bytes())
    return lzma.compress(content.getvalue())


def unpack_export(root: Path, packs: Iterable[Path], target: Path) -> None:
    """Copy an export's loose sweeps and results to `target`, and extract its packs there."""
    for name in _FOLDERS:
        if (root / name).exists():
            shutil.copytree(root / name, target / name)
    for path in packs:
        with guard_read(path, BadZipFile, zlib.error, lzma.LZMAError, EOFError):
            content = path.read_bytes()
            if path.suffix == ".xz":  # the one pack of release 0.2.0 is a plain zip
                content = lzma.decompress(content)
            _extract_zip(ZipFile(BytesIO(content)), target)


def _extract_zip(archive: ZipFile, root: Path) -> None:
    """Extract an archive, joining the batch means of a subject that an earlier one held too."""
    means = [root / name for name in archive.namelist() if name.endswith(BATCH_MEANS)]
    earlier = {file: pq.ParquetFile(file).read() for file in means if file.exists()}
    archive.extractall(root)
    for file, table in earlier.items():
        joined = pa.concat_tables([table, pq.ParquetFile(file).read()])
        pq.write_table(joined, file, use_dictionary=False, compression="none")
