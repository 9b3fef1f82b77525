"""What the writers share: values as text, and text out of Arrow without a loop over rows."""

import pyarrow as pa
import pyarrow.compute as pc

BATCH_ROWS = 32_768


def as_text(cell: str, kind: pa.DataType) -> str:
    """SQL that spells `cell` with all its digits. Lists and structures become JSON."""
    return f"to_json({cell})::varchar" if pa.types.is_nested(kind) else f"{cell}::varchar"


def joined(texts: pa.Array) -> pa.Buffer:
    """The UTF-8 bytes of all `texts`, none of which is null, one after the other."""
    as_one_list = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(as_one_list, pa.scalar("", texts.type))[0].as_buffer()
