import csv
import io
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from medmeld import MedmeldError
from medmeld.cohort.manifest import read_manifest
from medmeld.core.dosing import typed_moment

CLEAN = "id,anatomical,other\n007,scans/mri 1.nii,scans/pet.nii\nZoë,b/mri,../pet\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "cohort.csv")

    return read_text


def test_paths_are_relative_to_the_manifest_and_ids_stay_text(read, tmp_path):
    assert [(case.id, case.name, case.anatomical, case.other, case.problem) for case in read(CLEAN)] == [
        ("007", "007", tmp_path / "scans/mri 1.nii", tmp_path / "scans/pet.nii", ""),
        ("Zoë", "Zoë", tmp_path / "b/mri", tmp_path / "../pet", ""),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("id,anatomical,other", '"ID", "Anatomical",OTHER'),
        CLEAN.replace("Zoë,", "# rescanned\nid,anatomical,other\nZoë,"),
        CLEAN + "Total: 2,,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        'The "other study; id, site and date\n,,\n' + CLEAN,
        'notes,other,id,anatomical\n"two\nlines",scans/pet.nii,007,scans/mri 1.nii\n,../pet,Zoë,b/mri\nchecked,,,',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, saved, encoding):
    assert read(saved, encoding) == read(CLEAN)


def test_another_encoding_matters_only_in_the_columns_that_are_read(read):
    assert read("id,anatomical,other,site\na,b,c,Besançon\n", "cp1252")[0].id == "a"
    with pytest.raises(MedmeldError, match=r"line 3.*CSV UTF-8"):
        read(CLEAN, "cp1252")


def test_a_case_may_choose_its_series(read):
    first, second = read("id,anatomical,other,Other Series\na,disc,disc,PET AC\nb,disc,disc\n")
    assert (first.options, second.options) == ({"other_series": "PET AC"}, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column called id or anatomical or other"),
        ("id,anatomical,pet\na,b,c", "no column called other"),
        ("id,anatomical,other\n\n", "lists no cases"),
        ("id,anatomical,other,ID\na,b,c,d", "two columns called id"),
        (CLEAN + ",b,c", "line 4, has no id"),
        (CLEAN + "ZOË,b,c", "'Zoë' on line 3 and 'ZOË' on line 4"),
        (CLEAN + "Zoe\N{COMBINING DIAERESIS},b,c", "on line 3 and"),
        (CLEAN + "Doe, Jane,b,c", "line 4, has more cells"),
        (CLEAN + 'a,"b,c\nd,e,f', "quotation mark"),
        (CLEAN + "x" * 300 + ",b,c", "too long"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(MedmeldError, match=message):
        read(text)


def test_a_row_without_a_usable_path_fails_alone(read):
    problems = [case.problem for case in read(CLEAN + "a,mri\nb,C:\\scans\\mri,pet")]
    assert problems[:2] == ["", ""]
    assert "Line 4 of the manifest has no path under other" in problems[2]
    assert "Windows drive" in problems[3]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("../x", "%2E.%2Fx"),
        ("..", "%2E%2E"),
        ("a\\b", "a%5Cb"),
        ("=1+1", "=1+1"),
        ("NUL", "%4EUL"),
        ("Summary.CSV", "Summary%2ECSV"),
        (".medmeld", "%2Emedmeld"),
        ("%2Emedmeld", "%252Emedmeld"),
    ],
)
def test_any_id_names_one_plain_folder(read, text, name):
    (case,) = read(f"id,anatomical,other\n{text},a,b")
    assert (case.id, case.name) == (text, name)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(categories=["L", "N", "P", "Sm"]), min_size=1, max_size=12), st.sampled_from(",;\t"))
def test_ids_survive_whatever_a_csv_writer_does(read, text, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("id", "anatomical", "other"), (text, "a", "b")])
    (case,) = read(table.getvalue())
    assert case.id == text
    assert Path(case.name).parts == (case.name,) and not case.name.startswith(".")


@pytest.mark.parametrize(
    ("weight", "injected"),
    [
        ("71.5 kg", "2025/01/31 14:05"),
        ("7.15E+01", "31.01.2025 14:05:00"),
        ("71.5", "31 Jan 2025 2:05 PM"),
        ("71.5", "2025-01-31T14:05:00.000"),
    ],
)
def test_dosing_is_read_as_spreadsheets_rewrite_it(tmp_path, weight, injected):
    path = tmp_path / "cohort.csv"
    path.write_text(f"id,anatomical,other,via,dose_mbq,weight_kg,injected\na,b,c,NA,n/a,{weight},{injected}")
    (case,) = read_manifest(path)
    assert (case.problem, case.options, case.dosing.dose_mbq, case.dosing.weight_kg) == ("", {}, None, 71.5)
    assert typed_moment(case.dosing.injected) == datetime(2025, 1, 31, 14, 5)


@pytest.mark.parametrize("cells", ["158 lb,09:30", "70,01/02/2025 09:30", "70,9.5", "70,0.395833"])
def test_dosing_that_could_mean_two_things_fails_its_case(tmp_path, cells):
    (path := tmp_path / "cohort.csv").write_text(f"id,anatomical,other,weight_kg,injected\na,b,c,{cells}")
    assert "Write" in read_manifest(path)[0].problem


def test_each_case_may_have_its_scanners_resolution(read):
    cases = read("id;anatomical;other;fwhm_mm\na;m;p;5,5 mm\nb;m;p;\nc;m;p;55\n")
    assert [case.options.get("fwhm") for case in cases] == [5.5, None, None]
    assert "from 0.3 to 30 mm" in cases[2].problem
