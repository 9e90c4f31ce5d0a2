import pytest

from data_prep.readers import mango
from data_prep.runtime.errors import InputError
from tests.readers import raw_files


@pytest.mark.parametrize("inside", [".", "datathon"])
def test_the_archive_is_read_from_either_level(tmp_path, inside):
    catalog = mango.read(raw_files.write_mango(tmp_path) / inside)
    columns = ["item_id", "category", "product_id", "season", "colour"]
    assert catalog.items.loc[5, columns].tolist() == ["1000-01", "tops", "1000", "2023", "RED"]
    assert catalog.photos(5)[0].read_bytes() == raw_files.jpeg(raw_files.ITEMS[5])
    assert set(catalog.items["product_id"].value_counts()) == {2}
    assert [len(catalog.split(split)) for split in ("train", "valid", "test")] == [120, 15, 15]


def test_a_catalogue_folder_is_named(tmp_path):
    (tmp_path / "items.csv").write_text("item_id\na\n")
    with pytest.raises(InputError, match="Use dataset=catalog"):
        mango.read(tmp_path)


def test_a_table_without_photo_names_is_refused(tmp_path):
    path = raw_files.write_mango(tmp_path) / "datathon/dataset/product_data.csv"
    path.write_text(path.read_text().replace("des_filename", "other"))
    with pytest.raises(InputError, match="has no des_filename"):
        mango.read(tmp_path)
