import bz2
import gzip
import json
import lzma
import zipfile
from datetime import datetime

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from geoassets import UserError
from geoassets.config.inputs import PhotoFileSettings
from geoassets.inputs.formats import delimited, streams
from geoassets.inputs.tables.photos import read_photos

BASELINE_CSV = """photo_id,user_id,taken_at,lat,lon,tags
007,ann,2012-03-24 10:15:00,51.5,0,"big ben,café"
008,0042,2012-04-03 23:05:30,-33.25,151.125,
"""
EXPECTED_ROWS = [
    ("007", "ann", datetime(2012, 3, 24, 10, 15), 51.5, 0.0, ["big ben", "café"]),
    ("008", "0042", datetime(2012, 4, 3, 23, 5, 30), -33.25, 151.125, []),
]


def read_photo_file(directory, file_content, file_name="photos.csv", **settings):
    """Write `file_content` to `file_name`, unless it is None, and parse that file with the `[photos]` `settings`."""
    if file_content is not None:
        (directory / file_name).write_bytes(file_content if isinstance(file_content, bytes) else file_content.encode())
    return read_photos(directory, [file_name], PhotoFileSettings(**settings), "Europe/Paris")


def get_rows(output):
    return output.table.select("photo_id", "user_id", "taken_at", "lat", "lon", "tags").rows()


def make_csv_with_times(first_time, second_time):
    return BASELINE_CSV.replace("2012-03-24 10:15:00", first_time).replace("2012-04-03 23:05:30", second_time)


CSV_VARIANTS = {
    "baseline": BASELINE_CSV,
    "utf-8 bom": BASELINE_CSV.encode("utf-8-sig"),
    "utf-16": BASELINE_CSV.replace(",", "\t").replace("ben\t", "ben,").encode("utf-16"),
    "crlf": BASELINE_CSV.replace("\n", "\r\n"),
    "cr": BASELINE_CSV.replace("\n", "\r"),
    "decimal commas": BASELINE_CSV.replace(",", ";").replace(".", ","),
    "title lines before header": "Photos of 2012, all\n\nsep=,\n" + BASELINE_CSV,
    "blank rows": BASELINE_CSV.replace("\n", "\n\n,,,,,\n  \n"),
    "column name aliases": BASELINE_CSV.replace(
        "photo_id,user_id,taken_at,lat,lon", "ID, Owner ,Date Taken,LATITUDE (WGS84),lng"
    ),
    "newline in header": BASELINE_CSV.replace(",lat,", ',"Latitude\n(deg)",'),
    "padded fields": BASELINE_CSV.replace("ann,", " ann , "),
    "full-width digits and non-breaking spaces": BASELINE_CSV.replace("51.5", "５１．５")
    .replace("2012-03", "２０１２-03")
    .replace("g b", "g\xa0b"),
    "missing last field": BASELINE_CSV.replace("151.125,", "151.125"),
    "trailing separator": BASELINE_CSV.replace('"\n', '",\n'),
    "hemisphere suffixes": BASELINE_CSV.replace("51.5", "51°30'N").replace("-33.25", "33.25 S"),
    "day-first dates": make_csv_with_times("24/03/2012 10:15", "3/4/2012 23:05:30"),
    "month-first dates": make_csv_with_times("3/24/12 10:15 AM", "4/3/12 11:05:30 PM"),
    "dot-separated dates": make_csv_with_times("24.03.2012 10:15", "03.04.2012 23:05:30"),
    "month names": make_csv_with_times('"March 24, 2012 10:15"', "3 Apr 2012 23:05:30"),
    "exif timestamps": make_csv_with_times("2012:03:24 10:15:00", "2012:04:03 23:05:30"),
    "utc offsets": make_csv_with_times("2012-03-24T09:15:00Z", "2012-04-03T17:05:30.000-04:00"),
    "twitter timestamps": make_csv_with_times("Sat Mar 24 09:15:00 +0000 2012", "Tue Apr 03 21:05:30 +0000 2012"),
    "epoch seconds": make_csv_with_times("1332580500", "1333487130"),
    "epoch milliseconds": make_csv_with_times("1332580500000", "1333487130000"),
    "timestamps without separators": make_csv_with_times("20120324101500", "20120403T230530"),
    "spreadsheet serial dates": make_csv_with_times("40992.427083333", "41002.962152778"),
    "separate date and time columns": BASELINE_CSV.replace("taken_at", "Date,Time")
    .replace("24 10", "24,10")
    .replace("03 23", "03,23"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_parses_to_the_expected_rows(tmp_path, variant):
    output = read_photo_file(tmp_path, CSV_VARIANTS[variant])
    assert get_rows(output) == EXPECTED_ROWS
    assert output.rejects.is_empty()


def write_zip(path, file_content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export.csv", file_content)


@pytest.mark.parametrize(
    "suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zst", "zip", "parquet", "xlsx", "jsonl", "json"]
)
def test_file_format_parses_to_the_expected_rows(tmp_path, suffix):
    path = tmp_path / f"photos.{suffix}"
    table = read_photo_file(tmp_path, BASELINE_CSV).table.select(BASELINE_CSV.split()[0].split(","))
    compressors = {"csv.gz": gzip.compress, "csv.bz2": bz2.compress, "csv.xz": lzma.compress}
    writers = {
        "csv.zst": lambda: path.write_bytes(pa.compress(BASELINE_CSV.encode(), "zstd", asbytes=True)),
        "zip": lambda: write_zip(path, BASELINE_CSV),
        "parquet": lambda: table.write_parquet(path),
        "xlsx": lambda: table.with_columns(pl.col("tags").list.join(",")).write_excel(path, position="B3"),
        "jsonl": lambda: table.write_ndjson(path),
        "json": lambda: table.write_json(path),
    }
    if suffix in writers:
        writers[suffix]()
    else:
        path.write_bytes(compressors[suffix](BASELINE_CSV.encode()))
    assert get_rows(read_photo_file(tmp_path, None, path.name)) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("file_content", "message"),
    [
        (make_csv_with_times("03/04/2012", "05/06/2012"), "date_order"),
        (make_csv_with_times("13/04/2012", "04/13/2012"), "is day-first but 04/13/2012 is month-first"),
        (BASELINE_CSV.replace("007", "3.2E9"), "line 2: '3.2E9' in photo_id was rounded by a spreadsheet"),
        (make_csv_with_times("1.33258E+12", "1.33349E+12"), "timestamp '.+' was rounded by a spreadsheet"),
        (BASELINE_CSV.encode("cp1252"), 'encoding = "cp1252"'),
        (BASELINE_CSV.replace("user_id", "who"), r'\[photos.columns\]: user_id = "your header"'),
        (BASELINE_CSV.replace("tags", "LAT"), "two columns named"),
        (
            BASELINE_CSV.replace('café"', "café") + "9,bo,,1,2,\n10,bo,,1,2,\n",
            "line 2: unclosed quote",
        ),
        ("", "is empty"),
        ("user_id,lat,lon\n", "has no rows"),
        ("user_id,lat,lon", "has no rows"),
        (BASELINE_CSV.encode() * 40 + b"\xe9,1\n", "not UTF-8"),
        ("user_id,lat,lon\na,0,0\n", r"no valid rows.*line 2: position is \(0, 0\)"),
        (BASELINE_CSV + "x" * (3 * streams.MAX_ROW_BYTES), "row that exceeds the limit of 4 MB"),
        (BASELINE_CSV + "9,bo,,1,2," + "x" * (5 << 20) + "\n", "row that exceeds the limit of 4 MB"),
        (
            BASELINE_CSV + "9,bo,,1,2,\n" * 60 + '1,bo,,1,2,"' + "x\n" * (5 << 19) + '"\n',
            "row that exceeds the limit of 4 MB",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_ambiguous_or_invalid_file_raises_with_the_cause(tmp_path, file_content, message):
    with pytest.raises(UserError, match=f"photos.csv.*{message}"):
        read_photo_file(tmp_path, file_content)


def test_settings_resolve_date_order_encoding_and_columns(tmp_path):
    file_content = make_csv_with_times("03/04/2012", "05/06/2012").replace("user_id", "who").encode("cp1252")
    table = read_photo_file(
        tmp_path, file_content, date_order="mdy", encoding="cp1252", columns={"user_id": "Who"}
    ).table
    assert table["taken_at"].to_list() == [datetime(2012, 3, 4), datetime(2012, 5, 6)]
    assert not table["has_time"].any()
    assert table["tags"][0].to_list() == ["big ben", "café"]


def test_rejected_rows_have_line_number_and_reason(tmp_path):
    lines = [
        '1,a,,1,2,"two\nlines"',
        "2,a,,,2,",
        "",
        "3,a,,0,0,",
        "4,a,,91,2,",
        "1,a,,1,2,",
        "5,,,1,2,",
        "6,a,soon,1,2,",
    ]
    output = read_photo_file(
        tmp_path,
        "\n".join(["title", BASELINE_CSV.split()[0], *lines, "7,a,,1,2,x,y", "8,a,0000-00-00,1,2,", "9,a,,north,2,"]),
    )
    assert output.table["photo_id"].to_list() == ["1", "8"]
    assert output.rejects.select("line", "reason").rows() == [
        (5, "no position"),
        (7, "position is (0, 0)"),
        (8, "position is out of range"),
        (9, "repeated photo id"),
        (10, "no user id"),
        (11, "unreadable date 'soon'"),
        (12, "has 7 fields where the header has 6"),
        (14, "unreadable position 'north'"),
    ]


@given(
    st.lists(
        st.sampled_from(["valid", "missing_field", "extra_field", "blank", "multiline", "zero_position"]), max_size=120
    )
)
def test_line_numbers_are_correct_across_read_blocks(tmp_path_factory, row_kinds):
    templates = {
        "valid": "{},a,1,2,t",
        "missing_field": "{},a,1,2",
        "extra_field": "{},a,1,2,t,u",
        "blank": "",
        "zero_position": "{},a,0,0,t",
    }
    templates["multiline"] = '{},a,1,2,"t\nu"'
    file_content, expected_kept_lines, expected_rejected_lines = "photo_id,user_id,lat,lon,tags\n", [], []
    for row_kind in ["valid", *row_kinds]:
        line_number = file_content.count("\n") + 1
        file_content += templates[row_kind].format(line_number) + "\n"
        if row_kind in ("extra_field", "zero_position"):
            expected_rejected_lines.append(line_number)
        elif row_kind != "blank":
            expected_kept_lines.append(line_number)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "MAX_ROW_BYTES", 64)
        output = read_photo_file(tmp_path_factory.getbasetemp(), file_content)
    assert output.table["photo_id"].cast(int).to_list() == expected_kept_lines
    assert output.rejects["line"].to_list() == expected_rejected_lines


def test_time_in_daylight_saving_gap_is_unchanged(tmp_path):
    assert read_photo_file(tmp_path, make_csv_with_times("2012-03-25 02:30:00", "")).table["taken_at"][0] == datetime(
        2012, 3, 25, 2, 30
    )


def test_time_zone_is_inferred_from_coordinates(tmp_path):
    (tmp_path / "photos.csv").write_text("user,lat,lon,timestamp\na,35.68,139.76,1332580500\n")
    assert read_photos(tmp_path, ["photos.csv"], PhotoFileSettings()).table["taken_at"][0] == datetime(
        2012, 3, 24, 18, 15
    )


def test_derived_ids_are_stable_and_distinct_for_identical_rows(tmp_path):
    original_ids = read_photo_file(tmp_path, "user,lat,lon\na,1,2\na,1,2\nb,1,2\n").table["photo_id"].to_list()
    updated_ids = read_photo_file(tmp_path, "user,lat,lon\nc,5,5\nb,1,2\na,1,2\na,1,2\n").table["photo_id"].to_list()
    assert len(set(original_ids)) == 3
    assert set(original_ids) < set(updated_ids)


def test_only_low_flickr_accuracy_levels_are_rejected(tmp_path):
    file_content = "user,lat,lon,accuracy\na,1,2,16\na,1,3,12\na,1,4,11\na,1,5,0\n"
    assert read_photo_file(tmp_path, file_content).table["lon"].to_list() == [2, 3, 5]
    assert read_photo_file(tmp_path, file_content, **PhotoFileSettings.paper).table["lon"].to_list() == [2, 5]
    assert read_photo_file(tmp_path, file_content.replace("16", "35")).table.height == 4, (
        "accuracy in metres must not be treated as a Flickr level"
    )


def test_decompression_bomb_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "RATIO_CHECK_MIN_BYTES", 1 << 20)
    with pytest.raises(UserError, match="exceeds the compression ratio limit of 200:1"):
        read_photo_file(tmp_path, gzip.compress(BASELINE_CSV.encode() + b"\n" * (30 << 20)), "photos.csv.gz")


def test_truncated_archive_raises(tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        read_photo_file(tmp_path, gzip.compress(BASELINE_CSV.encode())[:-12], "photos.csv.gz")


def test_both_yfcc100m_layouts_parse_to_same_table(shared, tmp_path):
    lines = (shared / "cities/kumamoto/photos.tsv").read_text().splitlines()
    extended_lines = [f"{index}\t" + line.replace("\t", "\tabc123\t", 1) for index, line in enumerate(lines)]
    table = read_photo_file(tmp_path, "\n".join(lines), "photos.tsv").table
    assert table.height == 1576
    assert "instagram app" in table["tags"][1]
    assert_frame_equal(read_photo_file(tmp_path, "\n".join(extended_lines), "photos.tsv").table, table)


def test_saved_flickr_response_is_parsed(shared, tmp_path):
    photos = [json.loads(line) for line in (shared / "formats/flickr-api/photos.jsonl").read_text().splitlines()]
    table = read_photo_file(
        tmp_path, json.dumps({"photos": {"page": 1, "photo": photos}, "stat": "ok"}), "photos.json"
    ).table
    assert table["photo_id"].to_list() == [photo["id"] for photo in photos]
    assert table["tags"].to_list() == [photo["tags"].lower().split() for photo in photos]
    assert table["lat"].to_list() == [photo["latitude"] for photo in photos]
