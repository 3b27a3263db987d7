"""Outputs of a city whose names, categories and ids contain code points that formats forbid."""

import csv
import io
import json
import re
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoassets.charts.svg import render_bar_chart
from geoassets.cli.terminal import print_message, print_table
from geoassets.common.spreadsheets import write_csv, write_frame_csv
from geoassets.report import page
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import find_forbidden_code_points

NAME = "A\x00\x1b[31m\x0b\x7f\x9b\ufffe\uffff\U0001fffe\r\n<&>Z"


@given(st.text(st.characters() | st.sampled_from(NAME + "\ud800")))
def test_svg_chart_is_well_formed(label):
    ElementTree.fromstring(render_bar_chart([label], np.ones(1)).encode())


def test_svg_chart_keeps_printable_text():
    label = "熊本\u3000城 می\u200cخواهم"
    assert label in ElementTree.fromstring(render_bar_chart([label], np.ones(1))).itertext()


def test_terminal_output_has_no_escape_sequence(capsys):
    print_message(NAME + "\udc80")
    print_table([NAME], [[NAME], [[NAME]]], NAME)
    output = capsys.readouterr().out
    assert not find_forbidden_code_points(output)
    assert output.count("[31m") == 5


def test_csv_writers_agree_and_keep_ids_distinct():
    ids = [NAME, "a\rb", "\x1b=1", *(f"id{chr(code)}" for code in range(0x20))]
    write_csv(text_file := io.StringIO(), ["id"], [[poi_id] for poi_id in ids])
    write_frame_csv(pl.DataFrame({"id": ids}), binary_file := io.BytesIO())
    cells = [cell for [cell] in csv.reader(io.StringIO(text_file.getvalue(), newline=""))][1:]
    assert cells == pd.read_csv(io.BytesIO(binary_file.getvalue()))["id"].tolist()
    assert len(set(cells)) == len(ids)
    assert not find_forbidden_code_points("".join(cells))
    assert unicodedata.name(cells[0][2]) == "SYMBOL FOR ESCAPE"


@pytest.mark.parametrize("name", [NAME, "\udc80"], ids=["controls", "surrogate"])
def test_report_is_valid_html_and_keeps_ids(published, monkeypatch, name):
    city = PublishedCity(CityStore(DataDirectory.from_path(published), "hills"))
    page_data = page.build_page_data(city) | {"name": name, "findings": [(name, name)], "places": [{"id": name}]}
    monkeypatch.setattr(page, "build_page_data", lambda _: page_data)
    html = page.render_page(city)
    assert not find_forbidden_code_points(html)
    assert json.loads(re.search(r'id="content">(.*?)</script>', html)[1])["places"] == [{"id": name}]
