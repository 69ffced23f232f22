"""From clinicians' feedback to a site's own model."""

import json

import pytest
from click.testing import CliRunner

from groundglass import cli
from groundglass.reading.reader import Reader
from groundglass.records.tables import Secret
from groundglass.settings import Settings
from tests.deployment import Hospital, staffed
from tests.phantom import chest, dataset, named
from tests.support import form


@pytest.fixture(scope="module")
def cases(reader, tmp_path_factory):
    """At this site every label is the opposite of what the default learned, so only an adapted model can be right."""
    folder = tmp_path_factory.mktemp("site")
    with staffed(url := f"sqlite:///{folder}/records.sqlite3").begin() as session:
        session.add(Secret(name="pseudonyms", value="fixed, so that the splits are"))
    client = Hospital(url, reader).visit("first")
    for patient in range(72):
        item = dataset(chest(0.3 + patient / 200, "right" if patient % 2 else None), PatientID=str(patient))
        [reading] = client.post("/api/v1/readings", data=form(named([item]))).json["readings"]
        given = {"diagnosis": "non-covid" if patient % 2 else "covid", "contribute": "on"}
        client.post(f"/history/{reading['id']}/feedback", data=given)
    CliRunner().invoke(cli.main, ["export-cases", str(folder / "cases")], env={"GROUNDGLASS_DATABASE_URL": url})
    return folder / "cases"


@pytest.mark.parametrize("how", [[], ["--fine-tune", "--epochs", 1]], ids=["recalibrated", "fine-tuned"])
def test_the_adapted_model_is_compared_on_held_out_patients_and_served(how, cases, train, store, read):
    figures, _ = train("adapt", cases, *how)
    default, local = (figures["models"][name]["protocols"]["cases, slices"] for name in ("default", "local"))
    assert default["patients"] == local["patients"] == (cases / "index.csv").read_text().count(",test")
    assert default["metrics"]["auc"]["value"] < 0.2 < 0.8 < local["metrics"]["auc"]["value"]
    assert "| local |" in (store / "local/card.md").read_text()
    assert "cases" in json.loads((store / "local/manifest.json").read_text())["trained_on"]
    [reading] = read(named([dataset(chest(0.412))]), using=Reader(Settings(), "local"), model="local")
    assert reading["probabilities"]["covid"] > 0.5


def test_too_few_patients(train, elsewhere):
    assert "Too few patients" in train("adapt", elsewhere, status=2)[1]
